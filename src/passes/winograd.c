/* Winograd's minimal filtering, as in Lavin and Gray's "Fast algorithms for convolutional neural networks".
 * A square of m x m results of a 3 x 3 convolution takes (m + 2)^2 products for each pair of channels, and
 * not 9 m^2:
 *
 *     result = output(the sum over channels of input(pixels) * filter(taps))
 *
 * Each of the three transforms is a small matrix along both axes, and the middle is a batch of matrix
 * products. All four are contractions, so tiles, packing, epilogues and chains apply to them as to any other.
 */
#include "passes/passes.h"

#include <math.h>

enum { BATCH, GROUP, OUT_CHANNEL, Y, X, TAP_Y, TAP_X, CHANNEL, RANK }; /* a convolution's axes */
enum { TAPS = 3 };

typedef struct Form {
    Transform input, filter, output;
} Form;

/* Polynomials are evaluated at 0, 1, -1 and infinity, and for the larger square at 2 and -2 too. */
// clang-format off
static const Form FORMS[] = {
    {{4, 4, (const float[]){1,  0, -1,  0,
                            0,  1,  1,  0,
                            0, -1,  1,  0,
                            0,  1,  0, -1}},
     {4, 3, (const float[]){   1,     0,    0,
                            0.5f,  0.5f, 0.5f,
                            0.5f, -0.5f, 0.5f,
                               0,     0,    1}},
     {2, 4, (const float[]){1, 1,  1,  0,
                            0, 1, -1, -1}}},

    {{6, 6, (const float[]){4,  0, -5,  0, 1, 0,
                            0, -4, -4,  1, 1, 0,
                            0,  4, -4, -1, 1, 0,
                            0, -2, -1,  2, 1, 0,
                            0,  2, -1, -2, 1, 0,
                            0,  4,  0, -5, 0, 1}},
     {6, 3, (const float[]){ 1 / 4.f,          0,        0,
                            -1 / 6.f,  -1 / 6.f,  -1 / 6.f,
                            -1 / 6.f,   1 / 6.f,  -1 / 6.f,
                             1 / 24.f,  1 / 12.f,  1 / 6.f,
                             1 / 24.f, -1 / 12.f,  1 / 6.f,
                                    0,         0,        1}},
     {4, 6, (const float[]){1, 1,  1, 1,  1, 0,
                            0, 1, -1, 2, -2, 0,
                            0, 1,  1, 4,  4, 0,
                            0, 1, -1, 8, -8, 1}}},
};
// clang-format on

/* In cycles of one core, for squares of this side. A side of 1 stands for the direct sum. */
static double cycles_for(const Shape *space, int side, const Schedule *schedule)
{
    enum { TRANSFORM = 12 }; /* for a vector: its additions, and its trip through the caches */
    double extent[RANK], products = (side + TAPS - 1) * (side + TAPS - 1);
    for (int axis = 0; axis < RANK; axis++)
        extent[axis] = (double)expr_typical(space->dims[axis]);
    double squares = ceil(extent[Y] / side) * ceil(extent[X] / side),
           pairs = extent[OUT_CHANNEL] * extent[CHANNEL];
    double each = pairs / 2 + (side > 1 ? TRANSFORM * (extent[OUT_CHANNEL] + extent[CHANNEL]) : 0);
    /* The batch is left out, so that every batch size has the same weights. */
    return extent[GROUP] * products * (squares * each / schedule->lanes + 4 * pairs / FAR_BYTES) +
           (side > 1 ? 2 * LAUNCH * (double)schedule->threads : 0);
}

static const Form *choose_form(const Shape *space, const Schedule *schedule)
{
    const Form *best = NULL;
    double least = 0.9 * cycles_for(space, 1, schedule); /* a small gain is not worth the larger weights */
    for (const Form *form = FORMS; form < FORMS + COUNT_OF(FORMS); form++) {
        double cycles = cycles_for(space, form->output.outputs, schedule);
        if (cycles < least) {
            least = cycles;
            best = form;
        }
    }
    return best;
}

/* The image [batch, group, channel, y, x], with its padding, of which these are the windows; or NULL if they
 * do not slide by single steps. */
static Prim *image_under(Ir *ir, Prim *windows)
{
    Exprs *x = ir->exprs;
    const Expr *dims = windows->shape.dims;
    Shape shape = {5,
                   {dims[BATCH], dims[GROUP], dims[CHANNEL], expr_offset(x, dims[Y], TAPS - 1),
                    expr_offset(x, dims[X], TAPS - 1)}};
    Index pixel = ir_coordinates(x, &shape), own = ir_coordinates(x, &windows->shape);
    View read = {.index = {{pixel.at[0], pixel.at[1], expr_int(x, 0), [CHANNEL] = pixel.at[2]}}},
         back = {.index = {{own.at[BATCH], own.at[GROUP], own.at[CHANNEL]}}};
    for (int i = 0; i < 2; i++) {
        read.index.at[Y + i] = expr_min(x, pixel.at[Y + i], expr_offset(x, dims[Y + i], -1));
        read.index.at[TAP_Y + i] = expr_sub(x, pixel.at[Y + i], read.index.at[Y + i]);
        back.index.at[Y + i] = expr_add(x, own.at[Y + i], own.at[TAP_Y + i]);
    }
    Prim *image = ir_view(ir, windows, &shape, &read);
    return ir_view(ir, image, &windows->shape, &back) == windows ? image : NULL;
}

/* [p, q, batch, group, channel, square y, square x] */
static Prim *transform_input(Ir *ir, Prim *image, const Form *form)
{
    Exprs *x = ir->exprs;
    int side = form->output.outputs;
    const Expr *dims = image->shape.dims;
    Expr span = expr_int(x, form->input.inputs);
    Shape space = {9, {span, span, dims[0], dims[1], dims[2], [7] = span, span}};
    for (int i = 0; i < 2; i++)
        space.dims[5 + i] = expr_ceil_div(x, expr_offset(x, dims[Y + i], 1 - TAPS), side);
    Index own = ir_coordinates(x, &space), pixel = {{own.at[2], own.at[3], own.at[4]}};
    for (int i = 0; i < 2; i++)
        pixel.at[Y + i] = expr_add(x, expr_scale(x, own.at[5 + i], side), own.at[7 + i]);
    return ir_transform(ir, ir_padded_view(ir, image, &space, &pixel, (Scalar){0}), &form->input, 0);
}

/* [p, q, group, channel, output channel] */
static Prim *transform_filter(Ir *ir, Prim *weights, const Form *form)
{
    Exprs *x = ir->exprs;
    const Expr *dims = weights->shape.dims;
    Expr span = expr_int(x, form->filter.outputs), zero = expr_int(x, 0);
    Shape space = {7, {span, span, dims[GROUP], dims[CHANNEL], dims[OUT_CHANNEL], dims[TAP_Y], dims[TAP_X]}};
    Index own = ir_coordinates(x, &space);
    View view = {.index = {{zero, own.at[2], own.at[4], zero, zero, own.at[5], own.at[6], own.at[3]}}};
    return ir_transform(ir, ir_view(ir, weights, &space, &view), &form->filter, 0);
}

/* [p, q, batch, group, output channel, square y, square x] */
static Prim *multiply(Ir *ir, Prim *pixels, Prim *taps)
{
    Shape space = pixels->shape;
    space.dims[space.rank++] = space.dims[4];
    space.dims[4] = taps->shape.dims[4];
    Index own = ir_coordinates(ir->exprs, &space);
    const Expr *at = own.at;
    View a = {.index = {{at[0], at[1], at[2], at[3], at[7], at[5], at[6]}}},
         b = {.index = {{at[0], at[1], at[3], at[7], at[4]}}};
    return ir_contract(ir, ir_view(ir, pixels, &space, &a), ir_view(ir, taps, &space, &b), 1);
}

static Prim *transform_output(Ir *ir, Prim *products, const Shape *result, const Form *form)
{
    Exprs *x = ir->exprs;
    Shape space = *result;
    space.dims[space.rank++] = products->shape.dims[0];
    space.dims[space.rank++] = products->shape.dims[1];
    Index own = ir_coordinates(x, &space);
    Expr side = expr_int(x, form->output.outputs);
    View view = {.index = {{own.at[TAP_Y], own.at[TAP_X], own.at[BATCH], own.at[GROUP], own.at[OUT_CHANNEL],
                            expr_div(x, own.at[Y], side), expr_div(x, own.at[X], side)}}};
    return ir_transform(ir, ir_view(ir, products, &space, &view), &form->output, Y);
}

static Prim *winograd(Ir *ir, const Prim *node, Prim *const *inputs, const Rewrite *rewrite)
{
    if (node->kind != PRIM_CONTRACT || node->type != FUSECL_FLOAT32 || node->known)
        return NULL;
    const Shape *space = &inputs[0]->shape;
    if (node->shape.rank != TAP_Y || space->rank != RANK || !expr_is(space->dims[TAP_Y], TAPS) ||
        !expr_is(space->dims[TAP_X], TAPS) || inputs[1]->varies & (1u << BATCH | 1u << Y | 1u << X) ||
        !ir_narrow(ir, inputs[1], inputs[1]->varies)->fixed)
        return NULL;
    const Form *form = choose_form(space, rewrite->schedule);
    Prim *image = form ? image_under(ir, inputs[0]) : NULL;
    if (!image)
        return NULL;
    Prim *pixels = transform_input(ir, image, form), *taps = transform_filter(ir, inputs[1], form);
    return transform_output(ir, multiply(ir, pixels, taps), &node->shape, form);
}

Ir *winograd_graph(const Ir *ir, const Schedule *schedule)
{
    return rewrite_graph(ir, winograd, schedule);
}
