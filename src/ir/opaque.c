/* Beside each constructor is the plain C that the evaluator runs in place of its kernel. */
#include "ir/opaque.h"

#include "base/arith.h"
#include "ir/intern.h"
#include "kernels.h"

#include <math.h>
#include <string.h>

enum { MAX_ELEMENTS = 1 << 30 }; /* so that the sum of two positions fits an int */
/* A GPU's watchdog ends a launch that runs for a second or two, and one work-item is slow there. So a loop
 * whose length follows the data is spread over launches, in each of which it has at most this many turns. */
enum { MAX_TURNS = 1 << 17 };

static const char *const TYPE_NAMES[] = {
    [FUSECL_BOOL] = "uchar",    [FUSECL_UINT8] = "uchar",    [FUSECL_INT8] = "char",
    [FUSECL_UINT16] = "ushort", [FUSECL_INT16] = "short",    [FUSECL_UINT32] = "uint",
    [FUSECL_INT32] = "int",     [FUSECL_UINT64] = "ulong",   [FUSECL_INT64] = "long",
    [FUSECL_FLOAT32] = "float", [FUSECL_FLOAT64] = "double",
};

static void check_size(Ir *ir, Type type, const Shape *shape)
{
    if (!size_at_most(shape_volume(ir->exprs, shape), MAX_ELEMENTS))
        fail(ir->arena->trap, FUSECL_UNSUPPORTED,
             "%s is past the limit of %d elements for sorts and scatters",
             shape_describe(ir->arena, type, shape), MAX_ELEMENTS);
}

/* In the source, NAME is the kernel's name, and T the type of the first input. */
static Prim *launch(Ir *ir, Call given, Prim *const *inputs, int count, Type type, const Shape *shape)
{
    check_size(ir, type, shape);
    for (int i = 0; i < count; i++)
        check_size(ir, inputs[i]->type, &inputs[i]->shape);
    Call *call = COPY_ARRAY(ir->arena, Call, &given, 1);
    Type first = inputs[0]->type;
    call->name = arena_printf(ir->arena, "%s_%s", given.name, fusecl_type_name(first));
    call->source =
        arena_printf(ir->arena, "%s#define NAME %s\n#define T %s\n%s#undef NAME\n#undef T\n",
                     first == FUSECL_FLOAT64 ? "#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n" : "",
                     call->name, TYPE_NAMES[first], given.source);
    call->result_count = 1;
    if (ir->origin) {
        call->origins = COPY_ARRAY(ir->arena, const Origin *, &ir->origin, 1);
        call->origin_count = 1;
    }
    return ir_result(ir, ir_call(ir, call, inputs, count), 0, type, shape);
}

typedef struct Sizes {
    int64_t at[MAX_CALL_SIZES];
} Sizes;

static Sizes sizes_of(const Prim *node)
{
    Sizes sizes = {0};
    for (int i = 0; i < node->call->size_count; i++)
        sizes.at[i] = node->call->sizes[i]->present;
    return sizes;
}

static int64_t position_at(const void *positions, int64_t index)
{
    return scalar_load(FUSECL_INT32, positions, index).i;
}

/* ---- Sorting and searching ---- */

static void merge_runs(const Prim *node, const void *const *inputs, void *result)
{
    const Sizes given = sizes_of(node);
    const int64_t *sizes = given.at, length = sizes[1], width = sizes[2], kept = min64(width, sizes[3]);
    Type type = node->inputs[0]->type;
    memset(result, -1,
           (size_t)sizes[0] * sizeof(int32_t)); /* what verification leaves where nothing is kept */
    for (int64_t row = 0; row < sizes[0]; row += length)
        for (int64_t start = row, end = row + length; start < end; start += 2 * width) {
            int64_t next[] = {start, start + width};
            const int64_t last[] = {min64(next[0] + kept, end), min64(next[1] + kept, end)};
            for (int32_t *out = (int32_t *)result + start; next[0] < last[0] || next[1] < last[1]; out++) {
                bool second = next[0] == last[0] ||
                              (next[1] < last[1] &&
                               scalar_load(type, inputs[0], row + position_at(inputs[1], next[1])).i <
                                   scalar_load(type, inputs[0], row + position_at(inputs[1], next[0])).i);
                *out = (int32_t)position_at(inputs[1], next[second]++);
            }
        }
}

Prim *ir_sort(Ir *ir, Prim *keys, Expr count)
{
    const Shape *shape = &keys->shape;
    int axis = shape->rank - 1;
    Expr length = shape->dims[axis], items = shape_volume(ir->exprs, shape);
    Prim *order = ir_cast(ir, ir_iota(ir, shape, expr_var(ir->exprs, axis, shape->dims[axis])), FUSECL_INT32);
    for (int64_t width = 1; !expr_is(items, 0) && !size_at_most(length, width); width *= 2) {
        Call call = {.name = "merge_runs",
                     .source = kernel_source_merge_runs,
                     .sizes = {items, length, expr_int(ir->exprs, width), count},
                     .size_count = 4,
                     .evaluate = merge_runs};
        order = launch(ir, call, (Prim *[]){keys, order}, 2, FUSECL_INT32, shape);
    }
    return ir_slice(ir, order, axis, expr_int(ir->exprs, 0), 1, count);
}

static void count_below(const Prim *node, const void *const *inputs, void *result)
{
    const Sizes given = sizes_of(node);
    const int64_t *sizes = given.at;
    for (int64_t item = 0; item < sizes[0]; item++) {
        int64_t count = 0;
        for (int64_t step = MAX_ELEMENTS; step; step /= 2)
            if (count + step <= sizes[1] &&
                position_at(inputs[0], count + step - 1) < position_at(inputs[1], item))
                count += step;
        ((int32_t *)result)[item] = (int32_t)count;
    }
}

Prim *ir_count_below(Ir *ir, Prim *sorted, Prim *bounds)
{
    if (shape_is_empty(&sorted->shape) || shape_is_empty(&bounds->shape))
        return ir_fill(ir, FUSECL_INT32, &bounds->shape, (Scalar){0});
    Call call = {.name = "count_below",
                 .source = kernel_source_count_below,
                 .sizes = {shape_volume(ir->exprs, &bounds->shape), shape_volume(ir->exprs, &sorted->shape)},
                 .size_count = 2,
                 .evaluate = count_below};
    return launch(ir, call, (Prim *[]){sorted, bounds}, 2, FUSECL_INT32, &bounds->shape);
}

/* ---- Scattering ---- */

static void apply_updates(const Prim *node, const void *const *inputs, void *result)
{
    const Sizes given = sizes_of(node);
    const int64_t *sizes = given.at, width = sizes[1];
    Type type = node->inputs[0]->type;
    Op op = node->call->op;
    for (int64_t item = 0; item < sizes[0]; item++) {
        Scalar value = scalar_load(type, inputs[0], item);
        int64_t stop = min64(position_at(inputs[3], item / width + 1), sizes[3]);
        for (int64_t i = max64(position_at(inputs[3], item / width), sizes[2]); i < stop; i++) {
            Scalar update = scalar_load(type, inputs[1], position_at(inputs[2], i) * width + item % width);
            value = op == OP_SELECT ? update : scalar_apply(op, type, type, (Scalar[]){value, update});
        }
        scalar_store(type, result, item, value);
    }
}

static const char *combination(Op op, Type type)
{
    switch (op) {
    case OP_ADD: return type == FUSECL_BOOL ? "value | update" : "value + update";
    case OP_MUL: return "value * update";
    case OP_MIN: return "value < update || value != value ? value : update";
    case OP_MAX: return "value > update || value != value ? value : update";
    default: return "update";
    }
}

Prim *ir_scatter(Ir *ir, Op op, Prim *data, Prim *targets, Prim *updates)
{
    Exprs *x = ir->exprs;
    if (shape_is_empty(&data->shape) || shape_is_empty(&updates->shape))
        return data;
    if (data->type == FUSECL_FLOAT16) {
        Prim *wide = ir_cast(ir, data, FUSECL_FLOAT32);
        return ir_cast(ir, ir_scatter(ir, op, wide, targets, ir_cast(ir, updates, wide->type)), data->type);
    }
    Expr count = targets->shape.dims[0];
    Prim *order = ir_sort(ir, targets, count);
    Prim *sorted = ir_gather(ir, targets, &targets->shape, &(Index){{ir_gathered(ir, 0, count)}}, &order, 1);
    Shape ends = {1, {expr_offset(x, data->shape.dims[0], 1)}};
    Prim *rows = ir_cast(ir, ir_iota(ir, &ends, expr_var(x, 0, ends.dims[0])), FUSECL_INT32);
    Prim *starts = ir_count_below(ir, sorted, rows);
    Call call = {.name = arena_printf(ir->arena, "scatter_%s", op_info(op)->name),
                 .source =
                     arena_printf(ir->arena,
                                  "#define COMBINED %s\n#define REPLACES %d\n%s"
                                  "#undef COMBINED\n#undef REPLACES\n",
                                  combination(op, data->type), op == OP_SELECT, kernel_source_apply_updates),
                 .sizes = {shape_volume(x, &data->shape), data->shape.dims[1]},
                 .size_count = 4,
                 .op = op,
                 .evaluate = apply_updates};
    for (int64_t first = 0, step = op == OP_SELECT ? MAX_ELEMENTS : MAX_TURNS;
         !first || !size_at_most(count, first); first += step) {
        call.sizes[2] = expr_int(x, first);
        call.sizes[3] = expr_min(x, expr_int(x, first + step), count);
        data = launch(ir, call, (Prim *[]){data, updates, order, starts}, 4, data->type, &data->shape);
    }
    return data;
}

/* ---- Suppression ---- */

static float overlap(const char *boxes, int64_t one, int64_t other)
{
    float a[4], b[4];
    memcpy(a, boxes + one * sizeof a, sizeof a);
    memcpy(b, boxes + other * sizeof b, sizeof b);
    float shared =
        fmaxf(fminf(a[2], b[2]) - fmaxf(a[0], b[0]), 0) * fmaxf(fminf(a[3], b[3]) - fmaxf(a[1], b[1]), 0);
    float areas = (a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]);
    return shared > 0 ? shared / (areas - shared) : -INFINITY;
}

/* The arguments of a round's two kernels. */
enum { BOXES, ORDER, THRESHOLD, BEFORE, COVERED };
enum { ITEMS, CLASSES, LENGTH, LIMIT, START, BLOCK, PIECES };
enum { PIECE = 4096 };

/* Whether one of `count` choices in a row, which may end early with -1, covers the box. */
static bool is_covered(const int64_t *sizes, const void *const *inputs, int64_t row, int64_t box,
                       const int32_t *choices, int64_t count)
{
    double threshold = scalar_load(FUSECL_FLOAT32, inputs[THRESHOLD], 0).f;
    int64_t image = row / sizes[CLASSES] * sizes[LENGTH];
    bool found = box < 0;
    for (int64_t k = 0; !found && k < count && choices[k] >= 0; k++)
        found = overlap(inputs[BOXES], image + box, image + choices[k]) > threshold;
    return found;
}

static void screen_boxes(const Prim *node, const void *const *inputs, void *result)
{
    const Sizes given = sizes_of(node);
    const int64_t *sizes = given.at;
    for (int64_t item = 0; item < sizes[ITEMS]; item++) {
        int64_t candidate = item / sizes[PIECES], row = candidate / sizes[BLOCK],
                first = item % sizes[PIECES] * PIECE;
        int64_t box =
            position_at(inputs[ORDER], row * sizes[LENGTH] + sizes[START] + candidate % sizes[BLOCK]);
        const int32_t *piece = (const int32_t *)inputs[BEFORE] + row * sizes[LIMIT] + first;
        ((int32_t *)result)[item] =
            is_covered(sizes, inputs, row, box, piece, min64(PIECE, sizes[LIMIT] - first));
    }
}

static void suppress_boxes(const Prim *node, const void *const *inputs, void *result)
{
    const Sizes given = sizes_of(node);
    const int64_t *sizes = given.at, limit = sizes[LIMIT];
    if (sizes[START])
        memcpy(result, inputs[BEFORE], (size_t)sizes[ITEMS] * sizeof(int32_t));
    else
        memset(result, -1, (size_t)sizes[ITEMS] * sizeof(int32_t));
    for (int64_t row = 0; row < sizes[ITEMS] / limit; row++) {
        int32_t *kept = (int32_t *)result + row * limit;
        int64_t earlier = 0;
        while (earlier < limit && kept[earlier] >= 0)
            earlier++;
        for (int64_t i = 0, count = earlier; i < sizes[BLOCK] && count < limit; i++) {
            int64_t box = position_at(inputs[ORDER], row * sizes[LENGTH] + sizes[START] + i);
            bool found = is_covered(sizes, inputs, row, box, kept + earlier, count - earlier);
            for (int64_t piece = 0; piece < sizes[PIECES]; piece++)
                found |= position_at(inputs[COVERED], (row * sizes[BLOCK] + i) * sizes[PIECES] + piece) != 0;
            if (!found)
                kept[count++] = (int32_t)box;
        }
    }
}

/* How many candidates a round has. Each may be tested against all that the round has chosen before it. Only
 * with millions of boxes do rounds grow past MAX_TURNS, so that the plan does not grow without end. */
static int64_t choose_block(int64_t length, int64_t limit)
{
    enum { MAX_ROUNDS = 4096 };
    return max64(max64(MAX_TURNS / limit, (int64_t)sqrt(2.0 * MAX_TURNS)), ceil_div(length, MAX_ROUNDS));
}

Prim *ir_suppress(Ir *ir, Prim *boxes, Prim *order, Prim *threshold, Expr limit)
{
    const Expr *dims = order->shape.dims;
    Exprs *x = ir->exprs;
    Expr rows = expr_mul(x, dims[0], dims[1]);
    int64_t length = size_fix(dims[2]), most = size_fix(limit);
    Call screen = {.name = "screen_boxes",
                   .source = arena_printf(ir->arena, "%s#define PIECE %d\n%s#undef PIECE\n",
                                          kernel_source_covers, PIECE, kernel_source_screen_boxes),
                   .size_count = 7,
                   .evaluate = screen_boxes};
    Call choose = {.name = "suppress_boxes",
                   .source =
                       arena_printf(ir->arena, "%s%s", kernel_source_covers, kernel_source_suppress_boxes),
                   .sizes = {expr_mul(x, rows, limit), dims[1], dims[2], limit},
                   .size_count = 7,
                   .evaluate = suppress_boxes};
    /* The last two are placeholders until a round has run. */
    Prim *inputs[] = {boxes, order, threshold, order, order};
    for (int64_t start = 0, block = choose_block(length, most); start < length; start += block) {
        choose.sizes[START] = expr_int(x, start);
        choose.sizes[BLOCK] = expr_int(x, min64(block, length - start));
        choose.sizes[PIECES] = expr_int(x, ceil_div(min64(start, most), PIECE));
        if (start) {
            memcpy(screen.sizes, choose.sizes, sizeof screen.sizes);
            screen.sizes[ITEMS] = expr_mul(x, rows, expr_mul(x, choose.sizes[BLOCK], choose.sizes[PIECES]));
            inputs[COVERED] =
                launch(ir, screen, inputs, COVERED, FUSECL_INT32, &(Shape){1, {screen.sizes[ITEMS]}});
        }
        inputs[BEFORE] = launch(ir, choose, inputs, COUNT_OF(inputs), FUSECL_INT32,
                                &(Shape){3, {dims[0], dims[1], limit}});
    }
    return inputs[BEFORE];
}
