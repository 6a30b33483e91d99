#include "schedule/policy.h"

#include <math.h>

enum { MAX_TAPS = 7 };

/* Vectors run along an axis of the second operand, and best along one on which the first stays the same. */
Product product_of(const Prim *node, int widest)
{
    Product product = {node,        &node->shape,      .lane_axis = -1, .lanes = 1, .window_axis = -1,
                       .stride = 1, .channel_axis = -1};
    int best = 0;
    for (int axis = 0; axis < node->shape.rank; axis++) {
        Expr extent = node->shape.dims[axis];
        int merit = fitting_lanes(widest, extent) * (node->inputs[0]->facts.varies >> axis & 1 ? 1 : 3);
        if (node->inputs[1]->facts.varies >> axis & 1 && merit >= best) {
            best = merit;
            product.lane_axis = axis;
            product.lanes = fitting_lanes(widest, extent);
        }
    }
    return product;
}

/* How far a position moves for a step along an axis, or 1 if it does not. */
static double rate_of(Expr position, int axis)
{
    return fmax(fabs((double)expr_stride(position, axis)), 1);
}

/* The summed axis that slides a window of the first operand along `axis`, or -1. If it is dilated, so that
 * neighbouring rows have no taps in common, its stride is 0. */
static int window_axis(const Prim *node, int axis, int *stride)
{
    const Prim *image = node->inputs[0];
    for (int source = 0; prim_is_view(image) && source < image->inputs[0]->shape.rank; source++) {
        Expr position = image->view->index.at[source];
        for (int summed = node->shape.rank; summed < image->shape.rank; summed++)
            if (position->vars >> axis & position->vars >> summed & 1) {
                *stride = (int)fmin(rate_of(position, axis) / rate_of(position, summed), MAX_TAPS);
                return summed;
            }
    }
    return -1;
}

void choose_rows(Product *product, bool along_lines)
{
    const Prim *node = product->node, *a = node->inputs[0];
    unsigned axes = a->facts.varies & ~node->inputs[1]->facts.varies & ((1u << node->shape.rank) - 1);
    product->row_axes = axes;
    for (int axis = 0; axis < node->shape.rank; axis++) {
        int stride, window = along_lines && axes >> axis & 1 ? window_axis(node, axis, &stride) : -1;
        if (window >= 0) {
            product->row_axes = 1u << axis;
            product->stride = stride ? stride : 1;
            product->is_dilated = !stride;
            product->window_axis =
                stride && !a->shape.dims[window]->symbolic && a->shape.dims[window]->hi <= MAX_TAPS ? window
                                                                                                    : -1;
        }
    }
    for (int axis = node->shape.rank; axis < a->shape.rank; axis++)
        if (axis != product->window_axis && !expr_is(a->shape.dims[axis], 1))
            product->channel_axis = axis;
}

static unsigned lane_bit(const Product *product)
{
    return product->lane_axis < 0 ? 0 : 1u << product->lane_axis;
}

bool is_depthwise(const Product *product)
{
    return product->node->inputs[0]->facts.varies & lane_bit(product);
}

bool has_dots(const Product *product)
{
    const Prim *node = product->node;
    if (!prim_multiplies_bytes(node) || product->channel_axis < 0 || product->lane_axis < 0 ||
        is_depthwise(product))
        return false;
    Expr channels = node->inputs[FIRST]->shape.dims[product->channel_axis];
    return !channels->symbolic && channels->constant % DOT_DEPTH == 0;
}

int code_axis(const Product *product)
{
    int axis = product->node->shape.rank + 1;
    const Shape *space = &product->node->inputs[FIRST]->shape;
    return prim_has_blocks(product->node) && axis < product->channel_axis &&
                   space->dims[axis]->hi <= MAX_TAPS && product->window_axis < 0
               ? axis
               : -1;
}

int sum_axis(const Product *product, int axis)
{
    return AXIS_SUM + axis - product->node->shape.rank;
}

/* ---- Sizes ---- */

double typical_extent(const Shape *shape, unsigned axes)
{
    double extent = 1;
    for (int axis = 0; axis < shape->rank; axis++)
        if (axes >> axis & 1)
            extent *= (double)expr_typical(shape->dims[axis]);
    return extent;
}

double count_taps(const Product *product)
{
    return product->window_axis < 0
               ? 1
               : (double)product->node->inputs[0]->shape.dims[product->window_axis]->constant;
}

double count_pixels(const Product *product, int rows, int vectors)
{
    double taps = count_taps(product);
    return ((rows - 1) * fmin(product->stride, taps) + taps) * (is_depthwise(product) ? vectors : 1);
}

double count_lane_tiles(const Product *product, int vectors)
{
    return ceil(typical_extent(product->block, lane_bit(product)) / (product->lanes * vectors));
}

/* A free axis that is typically 1 is a batch. */
static int count_long_rows(const Product *product)
{
    int count = 0;
    for (int axis = 0; axis < product->block->rank; axis++)
        count += product->row_axes >> axis & 1 && product->block->dims[axis]->symbolic &&
                 expr_typical(product->block->dims[axis]) > 1;
    return count;
}

static Expr row_length(const Product *product)
{
    Exprs *x = product->node->inputs[0]->shape.dims[0]->owner;
    Expr length = expr_int(x, 1);
    for (int axis = 0; axis < product->block->rank; axis++)
        length = product->row_axes >> axis & 1 ? expr_mul(x, length, product->block->dims[axis]) : length;
    return length;
}

/* Where the rows may be any number, the tile is for many, of which the last tile repeats half on average.
 * Another variant serves few. */
double count_row_tiles(const Product *product, int rows)
{
    enum { FEW = 8, MANY = 48 };
    double length = typical_extent(product->block, product->row_axes);
    bool is_any = count_long_rows(product) || (length < FEW && row_length(product)->symbolic);
    return (is_any ? (fmax(length, MANY) + (rows - 1) / 2.0) / rows : ceil(length / rows)) *
           typical_extent(product->block, ~(product->row_axes | lane_bit(product)));
}

const Prim *source_of(const Prim *operand)
{
    while (prim_is_view(operand))
        operand = operand->inputs[0];
    return operand;
}

/* ---- Choices ---- */

static Axes row_axes(const Product *product)
{
    Axes rows = {0};
    for (int axis = 0; axis < product->block->rank; axis++)
        if (product->row_axes >> axis & 1)
            axes_add(&rows, axis);
    return rows;
}

Schedule tile_schedule(Arena *arena, const Product *product, int rows, int vectors, ChoiceKind how)
{
    Schedule schedule = {0};
    Axes along = row_axes(product);
    if (along.count > 1)
        PUSH(arena, schedule.choices, (Choice){CHOICE_MERGE, along, 0});
    if (product->lane_axis >= 0)
        schedule_add(arena, &schedule, CHOICE_VECTORISE, product->lane_axis, product->lanes);
    if (product->lane_axis >= 0 && vectors > 1)
        schedule_add(arena, &schedule, CHOICE_UNROLL, product->lane_axis, vectors);
    if (along.count && rows > 1)
        schedule_add(arena, &schedule, how, along.at[0], rows);
    /* Rows share a window's loads only if they are neighbours. Without one, the point is to have a variant
     * for a short sequence or a small batch, and an image is never that small. */
    if (along.count && rows > 1 && (product->window_axis >= 0 || count_long_rows(product) < 2)) {
        Expr length = row_length(product);
        if (length->symbolic && length->hi >= rows && !expr_reaches(length, rows))
            schedule_add(arena, &schedule, CHOICE_FIT, along.at[0], 0);
    }
    if (product->window_axis >= 0)
        schedule_add(arena, &schedule, CHOICE_SLIDE, sum_axis(product, product->window_axis),
                     product->stride);
    if (code_axis(product) >= 0) /* so that each byte is loaded once */
        schedule_add(arena, &schedule, CHOICE_SLIDE, sum_axis(product, code_axis(product)),
                     product->node->inputs[FIRST]->shape.dims[code_axis(product)]->constant);
    return schedule;
}

/* The other axes that choose among second operands, or that do not. */
static void add_other_axes(Axes *order, const Product *product, bool choosing)
{
    for (int axis = 0; axis < product->block->rank; axis++)
        if (!((lane_bit(product) | product->row_axes) >> axis & 1) &&
            !expr_is(product->block->dims[axis], 1) &&
            choosing == (product->node->inputs[1]->facts.varies >> axis & 1))
            axes_add(order, axis);
}

void order_tiles(Arena *arena, Schedule *schedule, const Product *product, bool lanes_outside)
{
    Axes order = {0};
    int lanes = product->lane_axis;
    add_other_axes(&order, product, true);
    if (schedule_find(schedule, CHOICE_SPLIT, ANY_AXIS))
        axes_add(&order, AXIS_OUTER + lanes);
    if (lanes >= 0 && lanes_outside)
        axes_add(&order, lanes);
    add_other_axes(&order, product, false);
    if (product->row_axes)
        axes_add(&order, row_axes(product).at[0]);
    if (lanes >= 0 && !lanes_outside)
        axes_add(&order, lanes);
    int rank = product->node->inputs[0]->shape.rank, last = rank - 1 - (product->window_axis == rank - 1);
    if (product->channel_axis >= 0 && product->channel_axis != last) /* sums of one turn follow it */
        axes_add(&order, sum_axis(product, product->channel_axis));
    if (order.count)
        PUSH(arena, schedule->choices, (Choice){CHOICE_ORDER, order, 0});
}
