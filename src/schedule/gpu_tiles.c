/* A contraction on a GPU. A work-item has one small tile, and takes four channels at a time. Its neighbours
 * have the neighbouring pixels and the same weights, so that every load is either contiguous over the
 * work-group or the same for all of it. */
#include "base/arith.h"
#include "schedule/cores.h"
#include "schedule/policy.h"

#include <math.h>

enum { MAX_DOT_COPIES = 4 };

typedef struct Problem {
    Product product;
    const Target *target;
    const Habits *habits;
    const Traits *traits;
    int depth; /* the channels in one of the first operand's vectors */
    bool halves, dots;
    bool few_channels;          /* they do not fill a vector, as in a picture's colours */
    bool padded;                /* some of the first operand lies outside its tensor */
    bool even;                  /* its rows lie at constant distances */
    double channels, positions; /* on the innermost summed axis, and on those outside it */
    int64_t blocks;             /* if not 0, those of its scales, which are what a team shares */
} Problem;

/* How the operands come. The numbers are part of a candidate's code. */
typedef enum Route {
    ROUTE_USUAL,       /* both through images, where the family has those, and otherwise from buffers */
    ROUTE_UNIFORM,     /* the second at a uniform address */
    ROUTE_FIRST_IMAGE, /* only the first through an image */
    ROUTE_NO_IMAGE,
    ROUTE_BLOCKS, /* the second at a uniform address, from which each sub-group reads blocks */
} Route;

/* One candidate. */
typedef struct Tile {
    int rows, vectors, group;
    int team;   /* the work-items that share the channels */
    int staged; /* the channels that a work-group copies to local memory at a time, or 0 */
    int crew;   /* if not 0, the work-items that stage one first operand, for their neighbouring vectors */
    Route route;
} Tile;

static bool is_uniform(const Tile *tile)
{
    return tile->route == ROUTE_UNIFORM || tile->route == ROUTE_BLOCKS;
}

/* The rows and the columns of a work-group's grid of tiles. */
static int grid_columns(const Tile *tile)
{
    return tile->crew ? tile->crew : 1;
}

static int grid_rows(const Tile *tile)
{
    return tile->group / grid_columns(tile);
}

static int count_images(const Problem *p, const Tile *tile)
{
    return !p->traits->images ? 0 : tile->route == ROUTE_USUAL ? 2 : tile->route == ROUTE_FIRST_IMAGE;
}

/* The instructions that add one vector of channels to a sum. */
static int count_steps(const Problem *p)
{
    return p->dots ? 1 : p->depth;
}

/* The vectors of channels in one turn. A small tile takes several, or the loop would cost as much as its
 * body. But pointers are stepped only in a loop, so there two turns must be left. */
static int count_copies(const Problem *p, const Tile *tile)
{
    if (p->few_channels && !p->habits->steps)
        return (int)p->channels;
    int64_t channels = tile->staged ? tile->staged : (int64_t)p->channels;
    int team = p->blocks ? 1 : tile->team;
    int copies = p->depth > 1 ? p->habits->turn_work / (count_steps(p) * tile->rows * tile->vectors) : 1;
    copies = (int)min64(copies, p->dots ? MAX_DOT_COPIES : INT32_MAX);
    if (p->habits->steps)
        copies = (int)min64(copies, channels / (2 * (int64_t)p->depth * team));
    while (copies > 1 && channels % ((int64_t)copies * p->depth * team))
        copies--;
    return (int)max64(copies, 1);
}

/* ---- Room ---- */

static int vector_bytes(const Problem *p)
{
    return fusecl_type_bits(p->product.node->type) > 32 ? 32 : 16;
}

/* The sums and the operands that are alive at once, and a few for counters and the results' position. */
static double data_words(const Problem *p, const Tile *tile)
{
    enum { SPARE = 8 };
    double taps = count_taps(&p->product), live_taps = fmin(taps, (tile->rows - 1) * p->product.stride + 1);
    double operands = 1 + (taps > 1 ? live_taps * tile->vectors : tile->rows);
    return (tile->rows * tile->vectors * (p->blocks ? 2 : 1) + operands) * vector_bytes(p) / 4 + SPARE;
}

/* An address takes two. Each pixel at the ends of a window has its own, and a condition. So has each row that
 * may lie in the padding, and the loops over taps hold more for each row. */
static double address_words(const Problem *p, const Tile *tile)
{
    double taps = count_taps(&p->product);
    if (taps > 1) /* a pixel of halves also needs two while it is widened */
        return 4 + (p->padded ? 3 * (taps - 1) : 0) + (p->target->half_precision ? 2 : 0);
    return 2 + 2 * (p->even ? 1 : tile->rows) + (p->padded ? 3 * tile->rows : 0) +
           (p->positions > 1 ? 2 + 2 * tile->rows : 0);
}

static bool fits(const Problem *p, const Tile *tile)
{
    int64_t sums = (int64_t)tile->rows * tile->vectors, usual = usual_group_size(p->target);
    int64_t staged = (int64_t)tile->staged * tile->vectors * grid_columns(tile) +
                     (tile->crew ? tile->staged / p->depth * tile->rows * grid_rows(tile) : 0);
    int64_t local = vector_bytes(p) * (tile->team > 1 ? sums * tile->group : 2 * staged);
    return (sums == 1 || data_words(p, tile) <= p->habits->registers) && local <= p->target->local_bytes &&
           local * usual <= p->traits->local_bytes * max64(tile->group, usual);
}

/* ---- Time, in multiply-adds of vectors ---- */

enum { LOAD = 4, LOCAL = 1, BARRIER = 16, LOOP = 2, CROWDED = 3 };

/* Of one vector of the second operand. */
static double weight_cost(const Problem *p, const Tile *tile)
{
    double group = grid_rows(tile), vectors = tile->staged * tile->vectors;
    if (tile->staged)
        return LOCAL + (BARRIER + LOAD * ceil(vectors / group)) / vectors;
    if (is_uniform(tile) && (tile->team == 1 || p->habits->uniform_waves))
        return 0.5;
    return tile->team > 1 && tile->route != ROUTE_UNIFORM ? LOAD : p->habits->broadcast;
}

/* Of one of the first. Neighbours in a team read far apart, so a wave uses only a part of each line. */
static double pixel_cost(const Problem *p, const Tile *tile)
{
    if (tile->crew)
        return LOCAL + (double)(p->habits->load + LOCAL + p->padded) / tile->crew;
    double run = fmax(1, (double)p->habits->wave / tile->team) * vector_bytes(p);
    bool scattered = tile->team > 1 && tile->route != ROUTE_UNIFORM;
    return p->habits->load * (scattered ? fmin(1 + 0.5 * p->habits->line_bytes / run, 2) : 1) + p->padded;
}

/* Those past the end of the work included, where a work-group must agree on its weights. */
static double count_items(const Problem *p, const Tile *tile)
{
    const Product *product = &p->product;
    unsigned lanes = product->lane_axis < 0 ? 0 : 1u << product->lane_axis;
    double batches = typical_extent(product->block, product->node->inputs[1]->facts.varies & ~lanes);
    double sharing = count_row_tiles(product, tile->rows) / batches * tile->team;
    if (tile->staged || is_uniform(tile))
        sharing = ceil(sharing / grid_rows(tile)) * tile->group;
    return sharing * batches * count_lane_tiles(product, tile->vectors * grid_columns(tile));
}

/* Until the device is full, the time is that of one work-item, so tiles shrink and teams grow; after that, it
 * is that of them all. */
static double tile_cost(const Problem *p, const Tile *tile)
{
    int copies = count_copies(p, tile);
    double sums = tile->rows * tile->vectors,
           weights = count_taps(&p->product) * tile->vectors * count_steps(p);
    double turn =
        LOOP + copies * (weights * (tile->rows + weight_cost(p, tile)) +
                         pixel_cost(p, tile) * count_pixels(&p->product, tile->rows, tile->vectors));
    double turns = p->channels / p->depth / copies, blocks = (double)p->blocks;
    turns = p->blocks ? turns * ceil(blocks / tile->team) / blocks : ceil(turns / tile->team);
    double item = turn * p->positions * turns + 2 * LOAD * sums +
                  (tile->team > 1 ? BARRIER + 2 * LOCAL * tile->team * sums : 0);
    if (data_words(p, tile) + address_words(p, tile) > p->habits->registers)
        item *= CROWDED;
    return item * fmax(1, count_items(p, tile) / (double)p->traits->threads);
}

/* ---- Schedules ---- */

/* The compiler would load a whole window ahead, and run out of registers. */
static void roll_taps(Arena *arena, Schedule *schedule, const Product *product)
{
    const Shape *space = &product->node->inputs[0]->shape;
    Axes taps = {0};
    for (int axis = product->node->shape.rank; axis < space->rank; axis++)
        if (axis != product->window_axis && axis != code_axis(product) && !expr_is(space->dims[axis], 1) &&
            axis != product->channel_axis)
            axes_add(&taps, sum_axis(product, axis));
    if (taps.count)
        PUSH(arena, schedule->choices, (Choice){CHOICE_ROLL, taps, 0});
}

static Schedule schedule_for(Arena *arena, const Problem *p, const Tile *tile)
{
    const Product *product = &p->product;
    int channels = sum_axis(product, product->channel_axis), images = count_images(p, tile);
    Schedule schedule = tile_schedule(arena, product, tile->rows, tile->vectors,
                                      product->window_axis < 0 ? CHOICE_SPREAD : CHOICE_UNROLL);
    order_tiles(arena, &schedule, product, true);
    if (p->depth > 1)
        schedule_add(arena, &schedule, CHOICE_VECTORISE, channels, p->depth);
    roll_taps(arena, &schedule, product);
    if (p->halves)
        schedule_add(arena, &schedule, CHOICE_HALVES, ANY_AXIS, 0);
    if (p->dots)
        schedule_add(arena, &schedule, CHOICE_DOTS, ANY_AXIS, 0);
    if (images)
        schedule_add(arena, &schedule, CHOICE_SAMPLE, ANY_AXIS, images == 1);
    if (is_uniform(tile))
        schedule_add(arena, &schedule, CHOICE_UNIFORM, ANY_AXIS, 0);
    if (tile->route == ROUTE_BLOCKS)
        schedule_add(arena, &schedule, CHOICE_BROADCAST, ANY_AXIS, 0);
    if (tile->staged)
        schedule_add(arena, &schedule, CHOICE_STAGE, channels, tile->staged);
    if (tile->crew)
        schedule_add(arena, &schedule, CHOICE_CREW, product->lane_axis, tile->crew);
    if (tile->team > 1)
        schedule_add(arena, &schedule, CHOICE_SHARE, p->blocks ? AXIS_SUM : channels, tile->team);
    schedule_add(arena, &schedule, CHOICE_GROUP, ANY_AXIS, tile->group);
    if (count_copies(p, tile) > 1)
        schedule_add(arena, &schedule, CHOICE_UNROLL, channels, count_copies(p, tile));
    if (product->channel_axis >= 0)
        schedule_add(arena, &schedule, CHOICE_ROLL, channels, 0);
    if (p->habits->steps)
        schedule_add(arena, &schedule, CHOICE_STEP, ANY_AXIS, 0);
    return schedule;
}

/* What a route is likely to be worth, beyond the model. A wave that repeats work is a sure loss, and what
 * uniform weights save is an estimate, so that padding counts twice more. Where weights can be uniform, crews
 * are left for tuning: Intel's compiler spills in some, and AMD's makes less dense loops of them. */
static double doubt_of(const Problem *p, Tile tile)
{
    if (tile.crew && p->habits->uniform_groups)
        return 1.5;
    if (!is_uniform(&tile))
        return tile.route == ROUTE_FIRST_IMAGE ? 0.95 : tile.route == ROUTE_NO_IMAGE ? 1.05 : 1;
    double items = count_items(p, &tile), doubt = tile.route == ROUTE_BLOCKS ? 1.02 : 1;
    tile.route = ROUTE_USUAL;
    return doubt * pow(items / count_items(p, &tile), 2);
}

/* The model cannot tell what a larger work-group does, so those are left for tuning to try. With uniform
 * weights, the least has a wave for each member of a team. */
static void propose_tile(Proposals *proposals, const Problem *p, Tile tile)
{
    enum { CREWS = 16 };
    int least = tile.group = is_uniform(&tile) ? p->habits->wave * tile.team
                             : tile.crew       ? CREWS * tile.crew
                                               : usual_group_size(p->target);
    if ((is_uniform(&tile) || tile.crew) && least > p->target->max_group_size)
        return;
    double cost = tile_cost(p, &tile) * doubt_of(p, tile);
    for (int variant = 0; variant < GROUP_VARIANTS; variant++) {
        tile.group = group_variant(p->target, least, variant);
        int code = tile.rows | (int)tile.route % 4 << 6 | tile.vectors << 8 | variant << 12 |
                   (int)tile.route / 4 << 14 | (tile.team * grid_columns(&tile) - 1) << 16 |
                   tile.staged << 24;
        if (tile.group && fits(p, &tile))
            PUSH(proposals->arena, proposals->candidates,
                 (Candidate){schedule_for(proposals->arena, p, &tile), (uint32_t)code,
                             cost * (1 + 0.2 * variant)});
    }
}

/* The channels that a work-group would stage at a time, or 0. */
static int staged_channels(const Problem *p)
{
    int channels = p->habits->stages && count_steps(p) > 1 && p->product.window_axis < 0 ? 8 * p->depth : 0;
    while (channels && (int64_t)p->channels % channels)
        channels = channels > 2 * p->depth ? channels / 2 : 0;
    return channels;
}

/* Each way to bring one size of tile its operands, and to share its sums. */
static void propose_routes(Proposals *proposals, const Problem *p, int rows, int vectors)
{
    enum { MIN_TURNS = 4, CREW = 4 };
    for (int team = 1;
         team == 1 || (team <= usual_group_size(p->target) &&
                       (p->blocks ? team <= p->blocks : MIN_TURNS * team * p->depth <= p->channels));
         team *= 2) {
        propose_tile(proposals, p, (Tile){rows, vectors, .team = team});
        if (p->habits->uniform_groups && p->traits->local_bytes)
            propose_tile(proposals, p, (Tile){rows, vectors, .team = team, .route = ROUTE_UNIFORM});
        for (Route route = ROUTE_FIRST_IMAGE; p->traits->images && route <= ROUTE_NO_IMAGE; route++)
            propose_tile(proposals, p, (Tile){rows, vectors, .team = team, .route = route});
    }
    if (staged_channels(p))
        propose_tile(proposals, p, (Tile){rows, vectors, .team = 1, .staged = staged_channels(p)});
    if (p->target->has_block_reads && p->habits->wave == BLOCK_LANES && p->habits->uniform_groups &&
        p->traits->local_bytes && count_steps(p) > 1 && !p->target->half_precision)
        propose_tile(proposals, p, (Tile){rows, vectors, .team = 1, .route = ROUTE_BLOCKS});
    /* Both operands take more room, so their parts are shorter. */
    int staged = (int)min64(staged_channels(p), (int64_t)CREW * p->depth);
    if (staged && count_lane_tiles(&p->product, vectors) >= CREW)
        propose_tile(proposals, p, (Tile){rows, vectors, .team = 1, .staged = staged, .crew = CREW});
    if (staged > 2 * p->depth && count_lane_tiles(&p->product, vectors) >= CREW)
        propose_tile(proposals, p, (Tile){rows, vectors, .team = 1, .staged = staged / 2, .crew = CREW});
}

static Problem problem_of(const Proposals *proposals, Product product)
{
    const Target *target = proposals->target;
    const Prim *node = product.node, *a = node->inputs[0];
    int lanes = proposals->traits.lanes;
    choose_rows(&product, is_depthwise(&product));
    Problem p = {product, target, habits_of(target), &proposals->traits, .depth = 1, .channels = 1};
    if (product.channel_axis >= 0) {
        Expr channels = a->shape.dims[product.channel_axis];
        p.channels = (double)expr_typical(channels);
        p.depth =
            !is_depthwise(&product) && !channels->symbolic && channels->constant % lanes == 0 ? lanes : 1;
        p.few_channels =
            !is_depthwise(&product) && !channels->symbolic && p.channels > 1 && p.channels < lanes;
    }
    p.positions = shape_typical(&a->shape) / shape_typical(&node->shape) / p.channels / count_taps(&product);
    p.padded = prim_is_view(a) && a->view->guard_count;
    p.even = !p.padded && p.positions <= 1 && !shape_is_free(&a->shape) &&
             typical_extent(&a->shape, a->facts.varies) == shape_typical(&source_of(a)->shape);
    p.blocks = prim_has_blocks(node) ? a->shape.dims[node->shape.rank]->constant : 0;
    p.dots = has_dots(&product);
    /* Two activations, such as queries and keys, could overflow where one and a weight would not. */
    p.halves = target->half_precision && !p.habits->mixes && target->has_float16 && p.depth > 1 &&
               node->inputs[1]->facts.known && (a->type == FUSECL_FLOAT32 || a->type == FUSECL_FLOAT16);
    return p;
}

/* A depthwise tile's vectors would share nothing. It has twice the rows, which share their pixels. */
void propose_gpu_tiles(Proposals *proposals, Product product)
{
    Problem p = problem_of(proposals, product);
    int max_vectors = is_depthwise(&product) || product.lane_axis < 0 ? 1 : p.habits->max_vectors;
    int max_rows = p.product.row_axes ? p.habits->max_rows * (p.product.window_axis < 0 ? 1 : 2) : 1;
    for (int vectors = 1; vectors <= max_vectors; vectors++)
        for (int rows = 1; rows <= max_rows; rows++)
            propose_routes(proposals, &p, rows, vectors);
}
