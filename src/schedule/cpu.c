/* CPU devices. A work-group is one work-item, which loops over many tiles, each of which fills the registers.
 */
#include "base/arith.h"
#include "schedule/policy.h"

#include <math.h>

enum { MAX_ROWS = 14, MAX_VECTORS = 4 };

/* On arm64 LLVM loads operands in pairs, and spills a tile that leaves it no room for them. */
static int count_registers(const Target *target, int lanes)
{
    return lanes == 16 ? 32 : target->is_arm64 ? 30 : 16;
}

static Traits cpu_traits(const Target *target)
{
    int lanes = 1;
    while (lanes < 16 && 2 * lanes <= target->vector_width)
        lanes *= 2;
    return (Traits){.lanes = lanes,
                    .registers = count_registers(target, lanes),
                    .threads = max64(target->compute_units, 1),
                    .local_bytes = min64(target->local_bytes * 3 / 4, 1 << 20),
                    .team = 1,
                    .abreast = 4,
                    .chains = target->local_bytes > 0,
                    .winograd = target->local_bytes > 0,
                    .convoys = target->has_convoys && target->max_arguments >= CONVOY_BUFFERS + 2,
                    .masks = true,
                    .dialect = {.contracts = target->is_arm64,
                                .packed_vectors = true,
                                .wide_registers = lanes == 16,
                                .outlines = true,
                                .dots = dots_take_vectors(target->dots) ? target->dots : DOTS_NONE}};
}

/* ---- Tiles ---- */

/* Whether the second operand lies along the innermost sum in memory that is not the plan's to arrange, as the
 * keys in a cache do, and will not be packed. */
static bool needs_transposing(const Product *product)
{
    const Prim *node = product->node, *view = node->inputs[SECOND];
    if (!prim_is_view(view) || !type_is_float(view->type) || product->lanes % SQUARE ||
        product->channel_axis < 0 || product->window_axis >= 0)
        return false;
    const Prim *source = view->inputs[0];
    Expr depth = view->shape.dims[product->channel_axis];
    return prim_is_cache(source) && source->shape.rank && !depth->symbolic && depth->constant % SQUARE == 0 &&
           expr_stride(view->view->index.at[source->shape.rank - 1], product->channel_axis) == 1 &&
           (node->shape.dims[product->lane_axis]->symbolic ||
            typical_extent(&node->shape, product->row_axes) < PACKING_ROWS);
}

/* Like tile_cost, for bytes. Besides the operands, x86's instructions need registers for a product and a
 * constant. Exact ones split each operand in two. A block's sums are touched seldom, so they may spill. */
static double dots_cost(const Traits *traits, const Product *product, int rows, int vectors)
{
    int words = traits->dialect.dots == DOTS_VNNI ? INT32_MAX : prim_words_in_pairs(product->node);
    double taps = count_taps(product), sums = rows * vectors, weights = taps * vectors * (words ? 1 : 2);
    int spare = prim_has_blocks(product->node) ? 3 + vectors : !words ? 4 : words < INT32_MAX ? 2 : 1;
    if (sums > 1 && sums + weights + spare > traits->registers)
        return INFINITY;
    double step = taps * fmax(sums, words < INT32_MAX ? 2 : 8) +
                  (count_pixels(product, rows, vectors) + 2 * weights) / 3 + 0.5;
    return step * ceil(count_row_tiles(product, rows) * count_lane_tiles(product, vectors) /
                       (double)traits->threads);
}

/* The time that one step of the sum takes over the block, in multiply-adds; infinite if the tile spills. */
static double tile_cost(const Traits *traits, const Product *product, int rows, int vectors)
{
    enum { IN_FLIGHT = 8 }; /* independent multiply-adds that it takes to hide their latency */
    int registers = traits->registers / (fusecl_type_bits(product->node->type) > 32 ? 2 : 1);
    if (traits->dialect.dots && has_dots(product))
        return dots_cost(traits, product, rows, vectors);
    double taps = count_taps(product), sums = rows * vectors, weights = taps * vectors;
    double shuffles = needs_transposing(product) ? (SQUARE + 1) * vectors : 0; /* and as many registers */
    double spare = registers - sums - fmax(weights, shuffles) - (is_depthwise(product) ? vectors : 1);
    if (sums > 1 && spare < 0)
        return INFINITY;

    /* Weights stream in from a farther cache than the first operand, which the tile's neighbours just read.
     */
    double loads = count_pixels(product, rows, vectors) + 2 * weights;
    double step = fmax(taps * fmax(sums + shuffles, IN_FLIGHT), loads) + loads / 3 + 1;
    /* A product that is not fused needs a register of its own, and a sum then goes by way of memory. */
    step *= spare < 1 && !traits->dialect.fused_multiply_add ? 1.5 : 1;
    return step * ceil(count_row_tiles(product, rows) * count_lane_tiles(product, vectors) /
                       (double)traits->threads);
}

/* How many of an operand's elements a pass over the block reads. */
static double part_read(const Product *product, int operand)
{
    const Prim *node = product->node;
    unsigned axes = node->inputs[operand]->facts.varies;
    return shape_typical(&source_of(node->inputs[operand])->shape) * typical_extent(product->block, axes) /
           typical_extent(&node->shape, axes);
}

/* The larger operand goes in the outer loop, to cross the memory bus once. If that leaves the second operand
 * inside, it is cut into blocks that stay in the cache. */
static void order_loops(Arena *arena, Schedule *schedule, const Product *product, int vectors)
{
    enum { CACHE_BYTES = 1 << 19 }; /* a safe part of a core's own */
    const Prim *node = product->node;
    double depth = shape_typical(&node->inputs[0]->shape) / shape_typical(&node->shape);
    double fitting = floor(CACHE_BYTES / (depth * (double)type_bytes(node->inputs[SECOND]->type,
                                                                     (int64_t)product->lanes * vectors)));
    double tiles = count_lane_tiles(product, vectors);
    bool lanes_outside = part_read(product, 1) > part_read(product, 0) || (tiles > fitting && fitting < 2);
    if (!lanes_outside && tiles > fitting && !product->block->dims[product->lane_axis]->symbolic) {
        while (fmod(tiles, fitting) != 0)
            fitting--;
        schedule_add(arena, schedule, CHOICE_SPLIT, product->lane_axis, (int64_t)fitting);
    }
    order_tiles(arena, schedule, product, lanes_outside);
    if (lanes_outside && product->channel_axis >= 0)
        schedule_add(arena, schedule, CHOICE_PREFETCH, ANY_AXIS, 0);
}

/* A mask for each row would take the registers of the sums. */
static bool has_padding_in_each_row(const Product *product)
{
    const Prim *image = product->node->inputs[0];
    return product->is_dilated && image->view->guard_count && product->channel_axis == image->shape.rank - 1;
}

/* Large activations are in another core's cache, or in none. A short sum could not hide their journey. */
static bool waits_for_activations(const Product *product)
{
    enum { MIN_DEPTH = 48, MIN_ELEMENTS = 1 << 15 };
    const Prim *node = product->node;
    double results = shape_typical(&node->shape);
    bool is_image = product->window_axis >= 0 && source_of(node->inputs[FIRST])->kind == PRIM_INPUT;
    return node->type == FUSECL_FLOAT32 && !prim_multiplies_bytes(node) && !is_depthwise(product) &&
           (is_image || shape_typical(&node->inputs[FIRST]->shape) >= MIN_DEPTH * results) &&
           results + part_read(product, FIRST) >= MIN_ELEMENTS;
}

/* A turn takes a whole block, or as much of it as adds up in pairs. */
static void add_dots(Arena *arena, Schedule *schedule, const Product *product)
{
    enum { BLOCK = 32 };
    const Shape *space = &product->node->inputs[FIRST]->shape;
    int channels = sum_axis(product, product->channel_axis);
    schedule_add(arena, schedule, CHOICE_VECTORISE, channels, DOT_DEPTH);
    schedule_add(arena, schedule, CHOICE_DOTS, ANY_AXIS, 0);
    if (!prim_has_blocks(product->node))
        return;
    int64_t words = space->dims[product->channel_axis]->constant / DOT_DEPTH,
            copies =
                BLOCK / DOT_DEPTH / (code_axis(product) < 0 ? 1 : space->dims[code_axis(product)]->constant);
    while (words % copies)
        copies--;
    if (copies > 1)
        schedule_add(arena, schedule, CHOICE_UNROLL, channels, copies);
}

static void propose_tiles(Proposals *p, Product product)
{
    choose_rows(&product, true);
    for (int vectors = 1; vectors <= (product.lane_axis < 0 ? 1 : MAX_VECTORS); vectors++)
        for (int rows = 1; rows <= (product.row_axes ? MAX_ROWS : 1); rows++) {
            Candidate tile = {.code = (uint32_t)(rows | vectors << 8),
                              .cost = tile_cost(&p->traits, &product, rows, vectors)};
            if (isinf(tile.cost))
                continue;
            tile.schedule = tile_schedule(p->arena, &product, rows, vectors, CHOICE_UNROLL);
            order_loops(p->arena, &tile.schedule, &product, vectors);
            if (p->traits.dialect.dots && has_dots(&product))
                add_dots(p->arena, &tile.schedule, &product);
            if (rows > 1 && waits_for_activations(&product))
                schedule_add(p->arena, &tile.schedule, CHOICE_WARM, ANY_AXIS, 0);
            if (needs_transposing(&product))
                schedule_add(p->arena, &tile.schedule, CHOICE_TRANSPOSE,
                             sum_axis(&product, product.channel_axis), SQUARE);
            if (has_padding_in_each_row(&product) && rows > 1)
                schedule_add(p->arena, &tile.schedule, CHOICE_PEEL, ANY_AXIS, 0);
            PUSH(p->arena, p->candidates, tile);
        }
}

/* ---- Work-items ---- */

/* A work-item loops until it has about `wanted` instructions to run, unless that would leave the cores too
 * few to share evenly. The loops of a kernel that runs once are divided alike at every size. */
static Choice choose_binding(const Proposals *p, const Launch *launch, const Nest *nest, double work,
                             double wanted)
{
    enum { ITEMS_PER_CORE = 16 };
    const Choice *order = schedule_find(nest->schedule, CHOICE_ORDER, ANY_AXIS);
    int count = nest_count(nest, LOOP_PARALLEL);
    double items = 1;
    for (int i = 0; i < count; i++)
        items *= (double)expr_typical(nest->loops[i].turns);
    if (launch->at_load && order && order->axes.count > 2 && count > 2)
        return (Choice){CHOICE_BIND, {1, {(uint8_t)nest->loops[count - 3].name}}, 1};
    for (const Loop *loop = nest->loops + count; loop-- > nest->loops;) {
        double turns = (double)expr_typical(loop->turns);
        double room = floor(fmin(wanted / work, items / (double)(ITEMS_PER_CORE * p->traits.threads)));
        double chunk = ceil(turns / ceil(turns / fmax(room, 1)));
        if (loop->turns->symbolic) /* it may be any length, so no work-item takes it all */
            return (Choice){CHOICE_BIND, {1, {(uint8_t)loop->name}}, (int64_t)fmax(fmin(room, turns), 1)};
        if (chunk < turns)
            return (Choice){CHOICE_BIND, {1, {(uint8_t)loop->name}}, (int64_t)chunk};
        work *= turns;
        items /= turns;
    }
    return (Choice){0};
}

static void propose_items(Proposals *p, const Launch *launch, const Nest *nest, const Loops *loops)
{
    static const double WORK[] = {20000, 2500, 160000};
    enum { LARGE = 1 << 18 }; /* elements, which no core has in its own cache */
    bool streams =
        !launch->at_load && !nest->group->contraction && shape_typical(&nest->group->space) >= LARGE;
    Choice usual = {0};
    for (unsigned variant = 0; variant < COUNT_OF(WORK); variant++) {
        Choice binding =
            choose_binding(p, launch, nest, loops->estimate.cost / loops->estimate.turns, WORK[variant]);
        if (variant && binding.amount == usual.amount && binding.axes.at[0] == usual.axes.at[0])
            continue;
        usual = variant ? usual : binding;
        Schedule *schedule = propose_variant(p, &loops->candidate, variant);
        if (streams)
            schedule_add(p->arena, schedule, CHOICE_WARM, ANY_AXIS, 0);
        if (binding.amount)
            PUSH(p->arena, schedule->choices, binding);
    }
}

const Policy CPU_POLICY = {cpu_traits, propose_tiles, propose_items, NULL};
