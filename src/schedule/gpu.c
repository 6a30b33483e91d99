/* GPUs. A work-item has one small tile, and takes four channels at a time. Its neighbours have the
 * neighbouring pixels and the same weights, so that every load is either contiguous over the work-group or
 * the same for all of it.
 *
 * The table follows what TensorFlow Lite's GPU delegate, MNN and CLBlast use on each family. */
#include "base/arith.h"
#include "schedule/policy.h"

#include <math.h>

enum { LANES = 4, LOOP_TEAM = 128 };

typedef struct Habits {
    int group_size;
    int threads;   /* the work-items that keep one compute unit busy */
    int registers; /* the vectors that a work-item can hold without crowding out others */
    int max_rows, max_vectors;
    int local_bytes; /* likewise, for a work-group */
    int min_team;    /* the work-items that share a long row even when the device is full */
    int broadcast;   /* the cost, in multiply-adds, of a load that is the same for a whole work-group */
    bool stages;     /* local memory is faster than that; on phones it is only a part of the cache */
    bool images;     /* the texture cache is the only first-level one */
} Habits;

static const Habits HABITS[FAMILY_COUNT] = {
    [FAMILY_MALI] = {.group_size = 32,
                     .threads = 256,
                     .registers = 16,
                     .max_rows = 4,
                     .max_vectors = 2,
                     .local_bytes = 1 << 10,
                     .min_team = 1,
                     .broadcast = 2},
    [FAMILY_ADRENO] = {.group_size = 64,
                       .threads = 768,
                       .registers = 16,
                       .max_rows = 4,
                       .max_vectors = 2,
                       .local_bytes = 2 << 10,
                       .min_team = 4,
                       .broadcast = 2,
                       .images = true},
    [FAMILY_INTEL] = {.group_size = 32,
                      .threads = 56,
                      .registers = 16,
                      .max_rows = 2,
                      .max_vectors = 4,
                      .local_bytes = 4 << 10,
                      .min_team = 8,
                      .broadcast = 3,
                      .stages = true},
    [FAMILY_AMD] = {.group_size = 64,
                    .threads = 256,
                    .registers = 28,
                    .max_rows = 4,
                    .max_vectors = 4,
                    .local_bytes = 8 << 10,
                    .min_team = 8,
                    .broadcast = 3,
                    .stages = true},
};

static int usual_group_size(const Target *target)
{
    int size = HABITS[target->family].group_size;
    while (size > 2 && size > target->max_group_size)
        size /= 2;
    return size;
}

/* The usual size is variant 0. Returns 0 for one that the device does not allow. */
enum { GROUP_VARIANTS = 3 };
static int group_size(const Target *target, int variant)
{
    int size = usual_group_size(target) << variant;
    return !variant || size <= target->max_group_size ? size : 0;
}

static Traits gpu_traits(const Target *target)
{
    const Habits *habits = &HABITS[target->family];
    bool cooperates = usual_group_size(target) <= target->max_group_size;
    return (Traits){.lanes = LANES,
                    .threads = habits->threads * max64(target->compute_units, 1),
                    .local_bytes = cooperates ? min64(habits->local_bytes, target->local_bytes) : 0,
                    .team = (int)min64(LOOP_TEAM, target->max_group_size),
                    .blocked = true,
                    .images = habits->images && target->max_texels};
}

/* ---- Tiles ---- */

typedef struct Problem {
    Product product;
    const Habits *habits;
    const Traits *traits;
    int depth; /* the channels in one turn of the innermost loop */
    bool halves;
    double channels, positions; /* on the innermost summed axis, and on those outside it */
} Problem;

/* One candidate. */
typedef struct Tile {
    int rows, vectors, group;
    int team;   /* the work-items that share the channels */
    int staged; /* the channels that a work-group copies to local memory at a time, or 0 */
} Tile;

static bool fits(const Problem *p, const Tile *tile)
{
    int vector_bytes = fusecl_type_bits(p->product.node->type) > 32 ? 32 : 16;
    double sums = tile->rows * tile->vectors, taps = count_taps(&p->product);
    double registers = sums + taps * tile->vectors + (taps > 1 ? 1 : tile->rows) + 2;
    double local = tile->team > 1 ? sums * tile->group : tile->staged * tile->vectors;
    return (sums == 1 || registers * vector_bytes <= 16 * p->habits->registers) &&
           local * vector_bytes <= (double)p->traits->local_bytes;
}

/* In multiply-adds of vectors. Until the device is full, the time is that of one work-item, so tiles shrink
 * and teams grow; after that, it is that of them all. */
static double tile_cost(const Problem *p, const Tile *tile)
{
    enum { LOAD = 4, LOCAL = 1, BARRIER = 16, LOOP = 2 };
    const Product *product = &p->product;
    double group = tile->group, sums = tile->rows * tile->vectors;
    double pixels = count_pixels(product, tile->rows, tile->vectors);
    double weights = count_taps(product) * tile->vectors * p->depth;
    double turn = tile->rows * weights + LOAD * pixels + LOOP;
    if (tile->staged)
        turn += LOCAL * weights +
                (2 * BARRIER + LOAD * ceil(tile->staged * tile->vectors / group)) * p->depth / tile->staged;
    else
        turn += tile->team > 1 ? LOAD * (weights + pixels / 2) : p->habits->broadcast * weights;
    double item = turn * p->positions * ceil(p->channels / p->depth / tile->team) + 2 * LOAD * sums +
                  (tile->team > 1 ? BARRIER + 2 * LOCAL * tile->team * sums : 0);

    unsigned lanes = product->lane_axis < 0 ? 0 : 1u << product->lane_axis;
    double batches = typical_extent(product->block, product->node->inputs[1]->facts.varies & ~lanes);
    double sharing = count_row_tiles(product, tile->rows) / batches;
    sharing = tile->staged ? ceil(sharing / group) * group : sharing * tile->team;
    return item *
           fmax(1, sharing * batches * count_lane_tiles(product, tile->vectors) / (double)p->traits->threads);
}

/* The compiler would load a whole window ahead, and run out of registers. */
static void roll_taps(Arena *arena, Schedule *schedule, const Product *product)
{
    const Shape *space = &product->node->inputs[0]->shape;
    Axes taps = {0};
    for (int axis = product->node->shape.rank; axis < space->rank; axis++)
        if (axis != product->window_axis && !expr_is(space->dims[axis], 1) &&
            (axis != product->channel_axis || product->window_axis >= 0))
            axes_add(&taps, sum_axis(product, axis));
    if (taps.count)
        PUSH(arena, schedule->choices, (Choice){CHOICE_ROLL, taps, 0});
}

static Schedule schedule_for(Arena *arena, const Problem *p, const Tile *tile)
{
    const Product *product = &p->product;
    int channels = sum_axis(product, product->channel_axis);
    Schedule schedule = tile_schedule(arena, product, tile->rows, tile->vectors,
                                      product->window_axis < 0 ? CHOICE_SPREAD : CHOICE_UNROLL);
    order_tiles(arena, &schedule, product, true);
    if (p->depth > 1)
        schedule_add(arena, &schedule, CHOICE_VECTORISE, channels, p->depth);
    roll_taps(arena, &schedule, product);
    if (p->halves)
        schedule_add(arena, &schedule, CHOICE_HALVES, ANY_AXIS, 0);
    if (p->traits->images)
        schedule_add(arena, &schedule, CHOICE_SAMPLE, ANY_AXIS, 0);
    if (tile->staged)
        schedule_add(arena, &schedule, CHOICE_STAGE, channels, tile->staged);
    if (tile->team > 1)
        schedule_add(arena, &schedule, CHOICE_SHARE, channels, tile->team);
    schedule_add(arena, &schedule, CHOICE_GROUP, ANY_AXIS, tile->group);
    return schedule;
}

/* The model cannot tell what a larger work-group does, so those are left for tuning to try. */
static void propose_tile(Proposals *proposals, const Problem *p, Tile tile)
{
    tile.group = group_size(proposals->target, 0);
    double cost = tile_cost(p, &tile);
    for (int variant = 0; variant < GROUP_VARIANTS; variant++) {
        tile.group = group_size(proposals->target, variant);
        int code = tile.rows | tile.vectors << 8 | variant << 12 | (tile.team - 1) << 16 | tile.staged << 24;
        if (tile.group && fits(p, &tile))
            PUSH(proposals->arena, proposals->candidates,
                 (Candidate){schedule_for(proposals->arena, p, &tile), (uint32_t)code,
                             cost * (1 + 0.2 * variant)});
    }
}

/* The channels that a work-group would stage at a time, or 0. */
static int staged_channels(const Problem *p)
{
    int channels = p->habits->stages && p->depth > 1 && p->product.window_axis < 0 ? 8 * LANES : 0;
    while (channels && (int64_t)p->channels % channels)
        channels = channels > 2 * LANES ? channels / 2 : 0;
    return channels;
}

static void propose_tiles(Proposals *proposals, Product product)
{
    enum { MIN_TURNS = 4 };
    const Target *target = proposals->target;
    const Prim *node = product.node, *a = node->inputs[0];
    bool depthwise = is_depthwise(&product);
    choose_rows(&product, depthwise);
    Problem p = {product, &HABITS[target->family], &proposals->traits, .depth = 1, .channels = 1};
    if (product.channel_axis >= 0) {
        Expr channels = a->shape.dims[product.channel_axis];
        p.channels = (double)expr_typical(channels);
        p.depth = !depthwise && !channels->symbolic && channels->constant % LANES == 0 ? LANES : 1;
    }
    p.positions = shape_typical(&a->shape) / shape_typical(&node->shape) / p.channels / count_taps(&product);
    /* Two activations, such as queries and keys, could overflow where one and a weight would not. */
    p.halves = target->half_precision && target->has_float16 && p.depth > 1 && node->inputs[1]->facts.known &&
               (node->type == FUSECL_FLOAT32 || node->type == FUSECL_FLOAT16);

    /* A depthwise tile's vectors would share nothing. */
    for (int vectors = 1; vectors <= (depthwise || product.lane_axis < 0 ? 1 : p.habits->max_vectors);
         vectors++)
        for (int rows = 1; rows <= (product.row_axes ? p.habits->max_rows : 1); rows++) {
            for (int team = 1;
                 team == 1 || (team <= usual_group_size(target) && MIN_TURNS * team * p.depth <= p.channels);
                 team *= 2)
                propose_tile(proposals, &p, (Tile){rows, vectors, .team = team});
            if (staged_channels(&p))
                propose_tile(proposals, &p, (Tile){rows, vectors, .team = 1, .staged = staged_channels(&p)});
        }
}

/* ---- Work-items ---- */

static bool may_share(const Proposals *p, const Estimate *estimate, int team, int group)
{
    enum { MIN_TURNS = 2 };
    return team == 1 || (team <= group && estimate->sum_bytes * group <= p->traits.local_bytes &&
                         (int64_t)team * MIN_TURNS <= estimate->longest_sum);
}

/* Teams grow until the device is full. Small ones pay even then, since together they read whole lines of
 * memory. */
static int usual_team(const Proposals *p, const Estimate *estimate)
{
    int team = 1;
    while (may_share(p, estimate, 2 * team, usual_group_size(p->target)) &&
           (team < HABITS[p->target->family].min_team || estimate->turns * team < (double)p->traits.threads))
        team *= 2;
    return team;
}

/* Each turn of the parallel loops goes to a work-item, or to a team. */
static void propose_items(Proposals *p, const Launch *launch, const Nest *nest, const Loops *loops)
{
    int parallel = nest_count(nest, LOOP_PARALLEL), usual = usual_team(p, &loops->estimate);
    enum { WHOLE_GROUP = 3 };
    int teams[] = {usual, 4 * usual, usual / 4, [WHOLE_GROUP] = 0};
    bool sizes_group = nest->group == launch->groups.at[0] && !nest->group->contraction;
    for (int g = 0; g < (sizes_group ? GROUP_VARIANTS : 1); g++)
        for (int t = 0, group = group_size(p->target, g); group && t < COUNT_OF(teams); t++) {
            teams[WHOLE_GROUP] = p->target->sub_group_language ? group : 0;
            if (!teams[t] || !may_share(p, &loops->estimate, teams[t], group))
                continue;
            Schedule *schedule = propose_variant(p, &loops->candidate, (unsigned)(g | t << 4));
            if (teams[t] > 1)
                schedule_add(p->arena, schedule, CHOICE_SHARE, AXIS_ROW, teams[t]);
            if (t == WHOLE_GROUP)
                schedule_add(p->arena, schedule, CHOICE_SUB_GROUPS, ANY_AXIS, 0);
            if (sizes_group)
                schedule_add(p->arena, schedule, CHOICE_GROUP, ANY_AXIS, group);
            if (parallel)
                schedule_add(p->arena, schedule, CHOICE_BIND, nest->loops[parallel - 1].name, 1);
        }
}

const Policy GPU_POLICY = {gpu_traits, propose_tiles, propose_items};
