/* Winograd's convolution, along one axis on which a window has three taps.
 *
 * A strip of four lines of results reads six lines of the image. Taken as polynomials, those and the filter
 * give the strip from their values at six points, which takes half the products of a direct sum:
 *
 *     values[strip, point]  = sum over lines  of  B[point, line] * image[4 * strip + line]
 *     product[strip, point] = sum over the other taps and channels of  values * (G filter)[point]
 *     result[strip, line]   = sum over points of  A[line, point] * product[strip, point]
 *
 * Each of those is an ordinary contraction, which later passes tile, pack and chain like any other.
 *
 * But a result then has in it lines that its window does not hold, which cancel only to their own rounding.
 * That is harmless only if they are about as large as what it does hold. So the filter must use all its taps
 * alike, and in each run the direct sum takes over wherever a strip's pixels are far apart in size, or are
 * not finite. Zeros stay exact, and an infinity or a marker reaches only its own windows. */
#include "passes/passes.h"

#include <math.h>
#include <string.h>

enum {
    TAPS = 3,
    LINES = 4, /* of results in a strip. Longer ones were no faster, and lose digits. */
    POINTS = LINES + TAPS - 1,
    MAX_CHANNELS = 4096, /* of a constant that the host makes */
    MAX_CONTRAST = 32,   /* between the pixels that a strip mixes */
};

/* For the points 0, 1, -1, 1/2, -2 and infinity, which round less than 2 would in the place of 1/2. */
// clang-format off
static const float A[LINES][POINTS] = {
    {1, 1,  1, 1,       1, 0},
    {0, 1, -1, 0.5f,   -2, 0},
    {0, 1,  1, 0.25f,   4, 0},
    {0, 1, -1, 0.125f, -8, 1},
};
static const float B[POINTS][POINTS] = {
    {1, -1.5f, -2,     1.5f,  1,    0},
    {0, -1,     0.5f,  2.5f,  1,    0},
    {0,  1,    -2.5f,  0.5f,  1,    0},
    {0, -2,    -1,     2,     1,    0},
    {0,  0.5f, -1,    -0.5f,  1,    0},
    {0,  1,    -1.5f, -2,     1.5f, 1},
};
static const float G[POINTS][TAPS] = {
    {  1,           0,          0},
    {  1.0f / 3,    1.0f / 3,   1.0f / 3},
    { -1.0f / 3,    1.0f / 3,  -1.0f / 3},
    {-16.0f / 15,  -8.0f / 15, -4.0f / 15},
    {  1.0f / 15,  -2.0f / 15,  4.0f / 15},
    {  0,           0,          1},
};
// clang-format on

typedef struct Convolution {
    Ir *ir;
    Prim *image, *filter; /* the contraction's operands */
    int rank;             /* of its result */
    int line, tap,
        channel; /* axes of its space. The image depends on the first two only through their sum. */
    int source_line, source_channel; /* those of the tensor that the image is a view of */
    float *gains;                    /* the largest weight that meets each channel */
    double faintest;                 /* the least of those */
} Convolution;

/* ---- Which contractions ---- */

static bool has_axis(Expr e, int axis)
{
    return e->vars >> axis & 1;
}

/* `e` at these positions on the line's axis and the tap's. */
static Expr placed(const Convolution *c, Expr e, Expr line, Expr tap)
{
    Index at = {0};
    at.at[c->line] = line;
    at.at[c->tap] = tap;
    return expr_substitute(c->ir->exprs, e, at.at, MAX_RANK);
}

/* Whether `e` is an extent plus `rate` times these coordinates of the space. The second may be -1. */
static bool moves_with(const Convolution *c, Expr e, int64_t rate, int first, int second)
{
    Exprs *x = c->ir->exprs;
    Index own = ir_coordinates(x, &c->image->shape);
    Expr sum = second < 0 ? own.at[first] : expr_add(x, own.at[first], own.at[second]);
    return !expr_sub(x, e, expr_scale(x, sum, rate))->vars;
}

/* One axis of the source must have the window to itself, and one the channels. The middle tap must never be
 * padding, so that no window is empty. */
static bool find_source_axes(Convolution *c)
{
    Exprs *x = c->ir->exprs;
    const View *view = c->image->view;
    c->source_line = c->source_channel = -1;
    for (int axis = 0; axis < c->image->inputs[0]->shape.rank; axis++) {
        Expr at = view->index.at[axis];
        if (c->source_line < 0 && moves_with(c, at, 1, c->line, c->tap))
            c->source_line = axis;
        else if (c->source_channel < 0 && moves_with(c, at, 1, c->channel, -1))
            c->source_channel = axis;
        else if (has_axis(at, c->line) || has_axis(at, c->tap) || has_axis(at, c->channel))
            return false;
    }
    for (int i = 0; i < view->guard_count; i++) {
        Expr guard = view->guards[i];
        bool bounds_lines = has_axis(guard, c->line) || has_axis(guard, c->tap);
        if (has_axis(guard, c->channel) ||
            (bounds_lines && !(moves_with(c, guard, expr_stride(guard, c->tap), c->line, c->tap) &&
                               expr_never_negative(x, placed(c, guard, NULL, expr_int(x, 1))))))
            return false;
    }
    return c->source_line >= 0 && c->source_channel >= 0;
}

static bool find_axes(Convolution *c)
{
    const Shape *space = &c->image->shape;
    c->channel = space->rank - 1;
    if (!prim_is_view(c->image) || c->image->view->fill.i || !prim_is_view(c->filter) ||
        c->filter->view->guard_count || c->filter->inputs[0]->kind != PRIM_CONSTANT ||
        c->image->inputs[0]->shape.rank + 2 > MAX_RANK || space->dims[c->channel]->symbolic ||
        space->dims[c->channel]->hi > MAX_CHANNELS)
        return false;
    if (c->image->facts.varies & c->filter->facts.varies & ((1u << c->rank) - 1)) /* it has groups */
        return false;
    for (c->line = 0; c->line < c->rank; c->line++)
        for (c->tap = c->rank; !(c->filter->facts.varies >> c->line & 1) && c->tap < c->channel; c->tap++)
            if (expr_is(space->dims[c->tap], TAPS) && find_source_axes(c))
                return true;
    return false;
}

/* ---- Where it pays ---- */

/* A core's cycles for a product, whose arithmetic hides most of the wait for its weights, or the reverse. */
static double product_cycles(double multiply_adds, double weights, const Traits *traits)
{
    enum { FAR_BYTES = 5 };
    double arithmetic = multiply_adds / (2 * traits->lanes), waiting = 4 * weights / FAR_BYTES;
    return fmax(arithmetic, waiting) + fmin(arithmetic, waiting) / 3;
}

/* Strips must beat the direct sum clearly, since they take more memory, and longer to compile. */
static bool pays(const Convolution *c, const Shape *result, const Traits *traits)
{
    enum {
        PASS = 4,
        GROUPS = 100000
    }; /* cycles: to store a vector and load it again; to start five groups */
    const Shape *space = &c->image->shape, *source = &c->image->inputs[0]->shape;
    double lines = (double)expr_typical(space->dims[c->line]),
           points = POINTS * (space->dims[c->line]->symbolic ? lines / LINES + 0.5 : ceil(lines / LINES));
    /* For one line and one tap. The first and the last line mostly have a tap in the padding. */
    double weights = shape_typical(&c->filter->inputs[0]->shape) / TAPS,
           products = shape_typical(space) / lines / TAPS,
           elements = shape_typical(source) / (double)expr_typical(source->dims[c->source_line]) +
                      shape_typical(result) / lines;
    double passes = elements / traits->lanes * (points * (PASS + POINTS / 2.0) + 2 * lines * PASS);
    return product_cycles(products * points, weights * POINTS, traits) + passes + GROUPS <
           0.8 * product_cycles(products * (TAPS * lines - 2), weights * TAPS, traits);
}

/* Fills in the gains. False if any weight is zero or huge, or if many dwarf their neighbours along the taps.
 */
static bool weigh_filter(Convolution *c)
{
    enum { FAINT = 1024, SELDOM = 32 };
    const Prim *weights = c->filter->inputs[0];
    Exprs *x = c->ir->exprs;
    Shape core = c->filter->shape;
    for (int axis = 0; axis < core.rank; axis++)
        if (!(c->filter->facts.varies >> axis & 1) || axis == c->tap || axis == c->channel)
            core.dims[axis] = expr_int(x, 1);
    Expr address = expr_flatten(x, weights->shape.rank, weights->shape.dims, c->filter->view->index.at);
    for (int i = 0; i < address->term_count; i++)
        if (address->terms[i].atom->kind != EXPR_VAR || address->terms[i].atom->symbolic)
            return false;
    int64_t channels = c->image->shape.dims[c->channel]->constant, rows = shape_count(&core), lopsided = 0,
            tap_step = expr_stride(address, c->tap), channel_step = expr_stride(address, c->channel);
    c->gains = NEW_ARRAY(c->ir->arena, float, channels);
    for (int64_t row = 0; row < rows; row++) {
        int64_t at[MAX_RANK] = {0}, rest = row;
        for (int axis = core.rank - 1; axis >= 0; rest /= core.dims[axis--]->constant)
            at[axis] = rest % core.dims[axis]->constant;
        const char *first = (const char *)weights->data + sizeof(float) * expr_evaluate(address, at);
        for (int64_t channel = 0; channel < channels; channel++) {
            float least = INFINITY, most = 0, weight;
            for (int tap = 0; tap < TAPS; tap++) {
                memcpy(&weight, first + (int64_t)sizeof weight * (channel * channel_step + tap * tap_step),
                       sizeof weight);
                weight = fabsf(weight);
                if (!(weight > 0 && weight < 0x1p32f))
                    return false;
                least = weight < least ? weight : least;
                most = weight > most ? weight : most;
            }
            lopsided += least * FAINT < most;
            c->gains[channel] = most > c->gains[channel] ? most : c->gains[channel];
        }
    }
    c->faintest = 1;
    for (int64_t channel = 0; channel < channels; channel++)
        c->faintest = fmin(c->faintest, c->gains[channel]);
    return lopsided * SELDOM <= rows * channels && c->faintest > 0x1p-100;
}

/* ---- Views ---- */

static Prim *matrix_at(Ir *ir, const void *data, int64_t rows, int64_t columns, const Shape *space, Expr row,
                       Expr column)
{
    Shape shape = shape_of(ir->exprs, 2, (int64_t[]){rows, columns});
    return ir_view(ir, ir_constant(ir, FUSECL_FLOAT32, &shape, data), space,
                   &(View){.index = {{row, column}}});
}

static Expr count_strips(const Convolution *c)
{
    return expr_ceil_div(c->ir->exprs, c->image->shape.dims[c->line], LINES);
}

/* Which of the image's guards a view keeps. */
enum { ALONG_LINES = 1, ACROSS_LINES = 2 };

/* `source` at `index`, padded as the image is. If that goes along the lines, this is the one that its taps
 * read, and the last strip has more padding. */
static Prim *padded(const Convolution *c, Prim *source, const Shape *space, Index index, unsigned kept,
                    Expr line, double fill)
{
    Exprs *x = c->ir->exprs;
    const View *old = c->image->view;
    Index own = ir_coordinates(x, space);
    own.at[c->line] = line;
    own.at[c->tap] = expr_int(x, 0);
    Expr *guards = NEW_ARRAY(c->ir->arena, Expr, old->guard_count + 1);
    View view = {.index = index, .guards = guards, .fill = {.f = fill}};
    for (int i = 0; i < old->guard_count; i++)
        if (kept & (has_axis(old->guards[i], c->tap) ? ALONG_LINES : ACROSS_LINES))
            guards[view.guard_count++] = expr_substitute(x, old->guards[i], own.at, MAX_RANK);
    if (kept & ALONG_LINES)
        guards[view.guard_count++] =
            expr_sub(x, expr_offset(x, c->image->shape.dims[c->line], TAPS - 2), line);
    return ir_view(c->ir, source, space, &view);
}

/* The image's source, with only the channels that are read. */
static Prim *source_channels(const Convolution *c)
{
    Exprs *x = c->ir->exprs;
    Index own = ir_coordinates(x, &c->image->shape);
    Expr start = expr_sub(x, c->image->view->index.at[c->source_channel], own.at[c->channel]);
    return ir_slice(c->ir, c->image->inputs[0], c->source_channel, start, 1,
                    c->image->shape.dims[c->channel]);
}

/* ---- The three contractions ----
 *
 * The first has the source's axes, but for strips in the place of lines, and with the channels last. The
 * other two have the convolution's. All have one more, for points or for the lines of a strip, after the
 * strips. */

static int append_axis(Shape *shape, Expr extent)
{
    shape->dims[shape->rank] = extent;
    return shape->rank++;
}

static Prim *transform_image(const Convolution *c)
{
    Exprs *x = c->ir->exprs;
    Prim *source = source_channels(c);
    int axes[MAX_RANK] = {0}, point = 0;
    Shape space = {0};
    for (int axis = 0; axis < source->shape.rank; axis++) {
        if (axis != c->source_channel)
            axes[axis] =
                append_axis(&space, axis == c->source_line ? count_strips(c) : source->shape.dims[axis]);
        point = axis == c->source_line ? append_axis(&space, expr_int(x, POINTS)) : point;
    }
    axes[c->source_channel] = append_axis(&space, source->shape.dims[c->source_channel]);
    int within = append_axis(&space, expr_int(x, POINTS));
    Index own = ir_coordinates(x, &space), index = {0};
    for (int axis = 0; axis < source->shape.rank; axis++)
        index.at[axis] = own.at[axes[axis]];
    Expr line = expr_add(x, expr_scale(x, index.at[c->source_line], LINES), own.at[within]);
    index.at[c->source_line] = placed(c, c->image->view->index.at[c->source_line], line, expr_int(x, 0));
    return ir_contract(c->ir, matrix_at(c->ir, B, POINTS, POINTS, &space, own.at[point], own.at[within]),
                       padded(c, source, &space, index, ALONG_LINES, line, 0), 1);
}

/* The convolution's space, with strips for its lines and points for its taps. */
static Shape strip_space(const Convolution *c)
{
    Shape space = c->image->shape;
    space.dims[c->line] = count_strips(c);
    space.dims[c->tap] = expr_int(c->ir->exprs, POINTS);
    return space;
}

static Prim *transform_filter(const Convolution *c, const Shape *space)
{
    Ir *ir = c->ir;
    Index own = ir_coordinates(ir->exprs, space), index = own;
    Prim *sum = NULL;
    index.at[c->line] = expr_int(ir->exprs, 0);
    for (int tap = 0; tap < TAPS; tap++) {
        index.at[c->tap] = expr_int(ir->exprs, tap);
        Prim *term = ir_map(ir, OP_MUL, ir_view(ir, c->filter, space, &(View){.index = index}),
                            matrix_at(ir, G, POINTS, TAPS, space, own.at[c->tap], index.at[c->tap]), NULL);
        sum = sum ? ir_map(ir, OP_ADD, sum, term, NULL) : term;
    }
    return sum;
}

static Prim *multiply(const Convolution *c, Prim *values)
{
    Exprs *x = c->ir->exprs;
    Shape space = strip_space(c);
    Index own = ir_coordinates(x, &space), index = {0};
    int next = 0, order[MAX_RANK] = {0};
    for (int axis = 0; axis < c->image->inputs[0]->shape.rank; axis++)
        if (axis == c->source_line) {
            index.at[next++] = own.at[c->line];
            index.at[next++] = own.at[c->tap];
        } else if (axis != c->source_channel) {
            index.at[next++] = c->image->view->index.at[axis];
        }
    index.at[next] = own.at[c->channel];
    for (int axis = 0; axis < space.rank; axis++) /* the points are not summed */
        order[axis] = axis == c->line + 1 ? c->tap : axis - (axis > c->line && axis <= c->tap);
    return ir_contract(c->ir,
                       ir_transpose(c->ir, padded(c, values, &space, index, ACROSS_LINES, NULL, 0), order),
                       ir_transpose(c->ir, transform_filter(c, &space), order), space.rank - c->rank - 1);
}

/* Its vectors will run along the last axis, so that is the one on which the filter varies. */
static Prim *transform_product(const Convolution *c, Prim *product)
{
    Exprs *x = c->ir->exprs;
    Shape space = {0}, shape = {.rank = c->rank};
    int axes[MAX_RANK] = {0};
    for (unsigned varies = 0; varies < 2; varies++)
        for (int axis = 0; axis < product->shape.rank; axis++)
            if ((axis != c->line + 1 && c->filter->facts.varies >> (axis - (axis > c->line)) & 1) == varies)
                axes[axis] =
                    append_axis(&space, axis == c->line + 1 ? expr_int(x, LINES) : product->shape.dims[axis]);
    int point = append_axis(&space, expr_int(x, POINTS));
    Index own = ir_coordinates(x, &space), index = {0};
    for (int axis = 0; axis < product->shape.rank; axis++)
        index.at[axis] = own.at[axis == c->line + 1 ? point : axes[axis]];
    Prim *strips = ir_contract(
        c->ir, matrix_at(c->ir, A, LINES, POINTS, &space, own.at[axes[c->line + 1]], own.at[point]),
        ir_view(c->ir, product, &space, &(View){.index = index}), 1);

    memcpy(shape.dims, c->image->shape.dims, sizeof(Expr) * (size_t)c->rank);
    own = ir_coordinates(x, &shape);
    for (int axis = 0; axis < c->rank; axis++)
        index.at[axes[axis + (axis > c->line)]] = own.at[axis];
    index.at[axes[c->line]] = expr_div(x, own.at[c->line], expr_int(x, LINES));
    index.at[axes[c->line + 1]] = expr_mod(x, own.at[c->line], expr_int(x, LINES));
    return ir_view(c->ir, strips, &shape, &(View){.index = index});
}

/* ---- Where the direct sum takes over ---- */

static Prim *literal(Ir *ir, double value)
{
    return ir_scalar(ir, FUSECL_FLOAT32, (Scalar){.f = value});
}

/* A pixel's size is the most that one of its channels can add to a sum. Its bound also keeps the pixel
 * itself, and every sum, from overflowing. NaN fails every comparison. */
static Prim *find_uneven(const Convolution *c)
{
    Ir *ir = c->ir;
    Exprs *x = ir->exprs;
    Prim *source = source_channels(c);
    Shape along = source->shape, space = strip_space(c);
    for (int axis = 0; axis < along.rank; axis++)
        along.dims[axis] = axis == c->source_channel ? along.dims[axis] : expr_int(x, 1);
    Prim *gains = ir_constant(ir, FUSECL_FLOAT32, &along, c->gains);
    Prim *sizes =
        ir_reduce(ir, OP_MAX, ir_map(ir, OP_MUL, ir_map(ir, OP_ABS, source, NULL, NULL), gains, NULL),
                  1u << c->source_channel);

    for (int axis = 0; axis < space.rank; axis++)
        space.dims[axis] =
            c->image->facts.varies >> axis & 1 && axis != c->channel ? space.dims[axis] : expr_int(x, 1);
    Index own = ir_coordinates(x, &space), index = {0};
    Expr line = expr_add(x, expr_scale(x, own.at[c->line], LINES), own.at[c->tap]);
    for (int axis = 0; axis < source->shape.rank; axis++)
        if (axis != c->source_channel)
            index.at[axis - (axis > c->source_channel)] =
                placed(c, c->image->view->index.at[axis], line, expr_int(x, 0));
    unsigned summed = ~0u << c->rank, all = ALONG_LINES | ACROSS_LINES;
    Prim *most = ir_reduce(ir, OP_MAX, padded(c, sizes, &space, index, all, line, 0), summed),
         *least = ir_reduce(ir, OP_MIN, padded(c, sizes, &space, index, all, line, INFINITY), summed);
    Prim *bound = ir_map(ir, OP_MIN, ir_map(ir, OP_MUL, least, literal(ir, MAX_CONTRAST), NULL),
                         literal(ir, fmin(0x1p64, 0x1p120 * c->faintest)), NULL);
    Prim *uneven = ir_map(ir, OP_NOT, ir_map(ir, OP_LE, most, bound, NULL), NULL, NULL);

    Shape shape = uneven->shape;
    shape.dims[c->line] = c->image->shape.dims[c->line];
    index = ir_coordinates(x, &shape);
    index.at[c->line] = expr_div(x, index.at[c->line], expr_int(x, LINES));
    return ir_view(ir, uneven, &shape, &(View){.index = index});
}

static Prim *convolve_in_strips(Ir *ir, const Prim *node, Prim *const *inputs, const Rewrite *rewrite)
{
    if (node->kind != PRIM_CONTRACT || node->type != FUSECL_FLOAT32 || prim_multiplies_bytes(node) ||
        node->facts.known)
        return NULL;
    Convolution c = {ir, inputs[FIRST], inputs[SECOND], .rank = node->shape.rank};
    if (!find_axes(&c) || !pays(&c, &node->shape, rewrite->context) || !weigh_filter(&c))
        return NULL;
    Prim *uneven = find_uneven(&c), *quick = transform_product(&c, multiply(&c, transform_image(&c)));
    return ir_map(ir, OP_SELECT, uneven, ir_contract_where(ir, c.image, c.filter, uneven), quick);
}

Ir *convolve_by_winograd(const Ir *ir, const Traits *traits)
{
    return rewrite_graph(ir, convolve_in_strips, NULL, traits);
}
