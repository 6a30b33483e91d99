/* Beside each constructor is the plain C that the evaluator runs in place of its kernel.
 *
 * Where the number of launches follows a free length, the plan has enough for the longest. Those that a run
 * does not need have empty results, and so are skipped. They come first, so that the result is always the
 * last one's. */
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
             "%s is past the limit of %d elements for sorts, scatters and running totals",
             shape_describe(ir->arena, type, shape), MAX_ELEMENTS);
}

/* In the source, NAME is the kernel's name, and T the type of the first input. */
static Prim *launch(Ir *ir, Call given, Prim *const *inputs, int count, Type type, const Shape *shape)
{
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

/* 1 where `size` is more than `limit`, and else 0. */
static Expr exceeds(Exprs *x, Expr size, int64_t limit)
{
    return expr_clamp(x, expr_offset(x, size, -limit), expr_int(x, 2));
}

/* ---- Combining two elements ---- */

static Scalar combine(Op op, Type type, Scalar a, Scalar b)
{
    if (op == OP_LOG)
        return scalar_of(type, fmax(a.f, b.f) + log1p(exp(a.f == b.f ? 0 : -fabs(a.f - b.f))));
    return op == OP_SELECT ? b : scalar_apply(op, type, type, (Scalar[]){a, b});
}

static const char *combination(Op op, Type type)
{
    switch (op) {
    case OP_ADD: return type == FUSECL_BOOL ? "a | b" : "a + b";
    case OP_MUL: return "a * b";
    case OP_MIN: return "a < b || a != a ? a : b";
    case OP_MAX: return "a > b || a != a ? a : b";
    case OP_LOG: return "fmax(a, b) + log1p(exp(a == b ? 0 : -fabs(a - b)))";
    default: return "b";
    }
}

/* `call`, for a kernel that uses the macro COMBINE, and one more. */
static Call combining(Ir *ir, Call call, Op op, Type type, const char *macro, int value)
{
    call.op = op;
    call.name = arena_printf(ir->arena, "%s_%s", call.name, op_info(op)->name);
    call.source =
        arena_printf(ir->arena, "#define COMBINE(a, b) (%s)\n#define %s %d\n%s#undef COMBINE\n#undef %s\n",
                     combination(op, type), macro, value, call.source, macro);
    return call;
}

/* ---- Running totals ---- */

enum { TOTALS_BLOCK = 256 }; /* the elements that one work-item goes through */

static void block_totals(const Prim *node, const void *const *inputs, void *result)
{
    const Sizes given = sizes_of(node);
    const int64_t *sizes = given.at, length = sizes[1], blocks = sizes[2];
    Type type = node->inputs[0]->type;
    for (int64_t item = 0; item < sizes[0]; item++) {
        int64_t first = item / blocks * length + item % blocks * TOTALS_BLOCK;
        Scalar total = scalar_load(type, inputs[0], first);
        for (int64_t i = first + 1; i < first + TOTALS_BLOCK; i++)
            total = combine(node->call->op, type, total, scalar_load(type, inputs[0], i));
        scalar_store(type, result, item, total);
    }
}

static void running_totals(const Prim *node, const void *const *inputs, void *result)
{
    const Sizes given = sizes_of(node);
    const int64_t *sizes = given.at, length = sizes[1], blocks = sizes[2];
    Type type = node->inputs[0]->type;
    Op op = node->call->op;
    Scalar total = {0};
    for (int64_t row = 0; row < sizes[0] / blocks; row++)
        for (int64_t at = 0; at < length; at++) {
            int64_t block = at / TOTALS_BLOCK;
            Scalar value = scalar_load(type, inputs[0], row * length + at);
            value = total = at % TOTALS_BLOCK ? combine(op, type, total, value) : value;
            if (block)
                value =
                    combine(op, type, scalar_load(type, inputs[1], row * (blocks - 1) + block - 1), total);
            scalar_store(type, result, row * length + at, value);
        }
}

/* Of rows that are no longer than `most`. The totals of their blocks are shorter rows of the same kind. */
static Prim *running(Ir *ir, Op op, Prim *a, int64_t most)
{
    Exprs *x = ir->exprs;
    Shape shape = a->shape;
    Expr *last = &shape.dims[shape.rank - 1], length = *last, blocks = expr_ceil_div(x, length, TOTALS_BLOCK);
    Prim *earlier = a; /* a placeholder */
    if (min64(most, length->hi) > TOTALS_BLOCK) {
        *last = size_or_zero(expr_offset(x, blocks, -1));
        Call call = {.name = "block_totals",
                     .source = kernel_source_block_totals,
                     .sizes = {shape_volume(x, &shape), length, *last},
                     .size_count = 3,
                     .evaluate = block_totals};
        call = combining(ir, call, op, a->type, "BLOCK", TOTALS_BLOCK);
        earlier = running(ir, op, launch(ir, call, &a, 1, a->type, &shape), most / TOTALS_BLOCK);
    }
    *last = blocks;
    Call call = {.name = "running_totals",
                 .source = kernel_source_running_totals,
                 .sizes = {shape_volume(x, &shape), length, blocks},
                 .size_count = 3,
                 .evaluate = running_totals};
    call = combining(ir, call, op, a->type, "BLOCK", TOTALS_BLOCK);
    return launch(ir, call, (Prim *[]){a, earlier}, 2, a->type, &a->shape);
}

Prim *ir_running(Ir *ir, Op op, Prim *a)
{
    check_size(ir, a->type, &a->shape);
    return shape_is_empty(&a->shape) ? a : running(ir, op, a, MAX_ELEMENTS);
}

/* ---- Sorting and searching ---- */

enum { MAX_WAYS = 4 }; /* the runs that a pass merges into one */

/* Of the runs that a pass is given. */
static int64_t run_width(int64_t length, int64_t bits, int64_t later)
{
    int64_t width = 1;
    while (width << bits < length)
        width <<= bits;
    return width >> bits * later;
}

static void merge_runs(const Prim *node, const void *const *inputs, void *result)
{
    const Sizes given = sizes_of(node);
    const int64_t *sizes = given.at, length = sizes[1], ways = 1 << sizes[2];
    const int64_t width = run_width(length, sizes[2], sizes[3]), kept = min64(width, sizes[4]);
    Type type = node->inputs[0]->type;
    memset(result, -1,
           (size_t)sizes[0] * sizeof(int32_t)); /* what verification leaves where nothing is kept */
    for (int64_t row = 0; row < sizes[0]; row += length)
        for (int64_t start = 0; start < length; start += ways * width) {
            int64_t taken[MAX_WAYS] = {0};
            for (int32_t *out = (int32_t *)result + row + start;; out++) {
                int64_t *best = NULL, least = 0;
                for (int way = 0; way < ways; way++) {
                    int64_t at = start + way * width + taken[way];
                    if (taken[way] == kept || at >= length)
                        continue;
                    int64_t position = width > 1 ? position_at(inputs[1], row + at) : at;
                    int64_t key = scalar_load(type, inputs[0], row + position).i;
                    if (!best || key < least)
                        best = &taken[way], least = key, *out = (int32_t)position;
                }
                if (!best)
                    break;
                ++*best;
            }
        }
}

Prim *ir_sort(Ir *ir, Prim *keys, Expr count)
{
    Exprs *x = ir->exprs;
    Shape shape = keys->shape;
    int axis = shape.rank - 1;
    Expr length = shape.dims[axis];
    check_size(ir, keys->type, &shape);
    /* Merging four runs takes more work than two, but halves the passes that a free length has to spare. */
    int64_t bits = length->symbolic ? 2 : 1;
    Prim *order = keys; /* a placeholder */
    if (length->hi <= 1)
        order = ir_fill(ir, FUSECL_INT32, &shape, (Scalar){0});
    for (int64_t later = __builtin_ctz(MAX_ELEMENTS) / bits - 1; length->hi > 1 && later >= 0; later--) {
        shape.dims[axis] =
            later ? expr_mul(x, length, exceeds(x, length, (int64_t)1 << bits * later)) : length;
        Call call = {.name = "merge_runs",
                     .source = kernel_source_merge_runs,
                     .sizes = {shape_volume(x, &shape), length, expr_int(x, bits), expr_int(x, later), count},
                     .size_count = 5,
                     .evaluate = merge_runs};
        if (!later || !shape_is_empty(&shape))
            order = launch(ir, call, (Prim *[]){keys, order}, 2, FUSECL_INT32, &shape);
    }
    return ir_slice(ir, order, axis, expr_int(x, 0), 1, count);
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
    check_size(ir, sorted->type, &sorted->shape);
    check_size(ir, bounds->type, &bounds->shape);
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
    for (int64_t item = 0; item < sizes[0]; item++) {
        Scalar value = scalar_load(type, inputs[0], item);
        int64_t stop = min64(position_at(inputs[3], item / width + 1), sizes[3]);
        for (int64_t i = max64(position_at(inputs[3], item / width), sizes[2]); i < stop; i++) {
            Scalar update = scalar_load(type, inputs[1], position_at(inputs[2], i) * width + item % width);
            value = combine(node->call->op, type, value, update);
        }
        scalar_store(type, result, item, value);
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
    check_size(ir, data->type, &data->shape);
    check_size(ir, updates->type, &updates->shape);
    Expr count = targets->shape.dims[0];
    Prim *order = ir_sort(ir, targets, count);
    Prim *sorted = ir_gather(ir, targets, &targets->shape, &(Index){{ir_gathered(ir, 0, count)}}, &order, 1);
    Shape ends = {1, {expr_offset(x, data->shape.dims[0], 1)}};
    Prim *rows = ir_cast(ir, ir_iota(ir, &ends, expr_var(x, 0, ends.dims[0])), FUSECL_INT32);
    Prim *starts = ir_count_below(ir, sorted, rows);
    Call call = {.name = "scatter",
                 .source = kernel_source_apply_updates,
                 .sizes = {shape_volume(x, &data->shape), data->shape.dims[1]},
                 .size_count = 4,
                 .evaluate = apply_updates};
    call = combining(ir, call, op, data->type, "REPLACES", op == OP_SELECT);
    /* Each of these launches copies the data, so there are none to spare. */
    int64_t step = op == OP_SELECT ? MAX_ELEMENTS : MAX_TURNS;
    for (int64_t first = 0, end = size_limit(count, step); first < end; first += step) {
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
    for (int64_t row = 0; row * limit < sizes[ITEMS]; row++) {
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

enum { MAX_ROUNDS = 4096 };

/* How many candidates a round has. Each may be tested against all that the round has chosen before it. Only
 * with millions of boxes do rounds grow past MAX_TURNS, so that the plan does not grow without end. */
static Expr choose_block(Exprs *x, Expr length, Expr limit)
{
    Expr block = expr_div(x, expr_int(x, MAX_TURNS), limit);
    block = expr_max(x, block, expr_int(x, (int64_t)sqrt(2.0 * MAX_TURNS)));
    return expr_max(x, block, expr_ceil_div(x, length, MAX_ROUNDS));
}

Prim *ir_suppress(Ir *ir, Prim *boxes, Prim *order, Prim *threshold, Expr limit)
{
    enum { MANY_BOXES = 1 << 15 };
    const Expr *dims = order->shape.dims;
    Exprs *x = ir->exprs;
    check_size(ir, boxes->type, &boxes->shape);
    check_size(ir, order->type, &order->shape);
    Expr rows = expr_mul(x, dims[0], dims[1]), length = dims[2], block = choose_block(x, length, limit);
    Expr last = expr_div(x, expr_offset(x, length, -1), block); /* of this run's rounds */
    Call screen = {.name = "screen_boxes",
                   .source = arena_printf(ir->arena, "%s#define PIECE %d\n%s#undef PIECE\n",
                                          kernel_source_covers, PIECE, kernel_source_screen_boxes),
                   .size_count = 7,
                   .evaluate = screen_boxes};
    Call choose = {.name = "suppress_boxes",
                   .source =
                       arena_printf(ir->arena, "%s%s", kernel_source_covers, kernel_source_suppress_boxes),
                   .sizes = {[CLASSES] = dims[1], length, limit},
                   .size_count = 7,
                   .evaluate = suppress_boxes};
    /* The last two are placeholders until a round has run. */
    Prim *inputs[] = {boxes, order, threshold, order, order};
    int64_t rounds = min64(ceil_div(size_limit(length, MANY_BOXES), block->lo), MAX_ROUNDS);
    for (int64_t later = rounds - 1; later >= 0; later--) {
        Expr start = expr_mul(x, size_or_zero(expr_offset(x, last, -later)), block);
        Shape kept = {3, {dims[0], dims[1], later ? expr_mul(x, limit, exceeds(x, last, later - 1)) : limit}};
        if (shape_is_empty(&kept))
            continue;
        choose.sizes[ITEMS] = shape_volume(x, &kept);
        choose.sizes[START] = start;
        choose.sizes[BLOCK] = expr_min(x, block, expr_sub(x, length, start));
        choose.sizes[PIECES] = expr_ceil_div(x, expr_min(x, start, limit), PIECE);
        if (inputs[BEFORE] != order) {
            memcpy(screen.sizes, choose.sizes, sizeof screen.sizes);
            screen.sizes[ITEMS] = expr_mul(x, rows, expr_mul(x, choose.sizes[BLOCK], choose.sizes[PIECES]));
            Shape covered = {1, {screen.sizes[ITEMS]}};
            check_size(ir, FUSECL_INT32, &covered);
            inputs[COVERED] = launch(ir, screen, inputs, COVERED, FUSECL_INT32, &covered);
        }
        inputs[BEFORE] = launch(ir, choose, inputs, COUNT_OF(inputs), FUSECL_INT32, &kept);
    }
    return inputs[BEFORE];
}
