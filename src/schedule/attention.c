/* Schedules for attention on a GPU: see codegen/attention.c. Rows of queries share their loads of keys and
 * values, so they are as many as the registers allow. If that leaves the device idle, they become fewer, and
 * teams share the keys. */
#include "base/arith.h"
#include "schedule/policy.h"

#include <math.h>

enum { USUAL_GROUP = 64, MAX_GROUP = 256, MAX_LOCAL_BYTES = 16 << 10 };

/* The floats that a work-item can hold without spilling, or crowding out others. */
static const int REGISTERS[FAMILY_COUNT] = {
    [FAMILY_MALI] = 64, [FAMILY_ADRENO] = 108, [FAMILY_INTEL] = 108, [FAMILY_AMD] = 160};

typedef struct Problem {
    const Proposals *proposals;
    const Shape *block;
    Expr length; /* of the keys */
    int feature_axis, lanes;
    Axes rows;
    bool is_free;                /* the rows may be any number */
    double queries, heads, keys; /* along the rows, along the other axes, and along the sum */
    double depth;                /* of the first product */
} Problem;

typedef struct Sweep {
    int rows, vectors, chunk, team;
    int crew, group; /* these follow from the rest */
} Sweep;

bool can_attend(const Target *target)
{
    return REGISTERS[target->family] && target->max_group_size >= 16 && target->local_bytes >= 4 << 10;
}

/* A free axis is taken alone, so that its own length decides when the variant for few rows takes over. */
static void choose_queries(Problem *p, const Prim *node)
{
    enum { MANY = 48 };
    unsigned bits = 0, axes = node->inputs[0]->facts.varies & ~node->inputs[1]->facts.varies;
    for (int axis = 0; axis < p->block->rank; axis++) {
        Expr extent = p->block->dims[axis];
        if (!(axes >> axis & 1) || expr_is(extent, 1) || (p->is_free && !extent->symbolic))
            continue;
        p->is_free = extent->symbolic;
        bits = (p->is_free ? 0 : bits) | 1u << axis;
    }
    for (int axis = 0; axis < p->block->rank; axis++)
        if (bits >> axis & 1)
            axes_add(&p->rows, axis);
    p->queries = fmax(typical_extent(p->block, bits), p->is_free ? MANY : 1);
    p->heads = typical_extent(p->block, ~(bits | 1u << p->feature_axis));
}

static double count_feature_tiles(const Problem *p, const Sweep *s)
{
    return ceil((double)p->block->dims[p->feature_axis]->constant / (p->lanes * s->vectors));
}

/* Gives it a crew and a work-group. */
static bool fits(const Problem *p, Sweep *s)
{
    enum { INDICES = 20 };
    const Target *target = p->proposals->target;
    int64_t most = min64(MAX_GROUP, target->max_group_size);
    for (s->crew = 1;
         s->crew < count_feature_tiles(p, s) && 2 * (int64_t)s->crew <= min64(USUAL_GROUP, most);)
        s->crew *= 2;
    for (s->group = s->crew * s->team; 2 * (int64_t)s->group <= min64(USUAL_GROUP, most);)
        s->group *= 2;
    int sums = s->rows * s->vectors * p->lanes;
    int registers = sums + s->rows * (s->chunk + 2) + 4 * (s->rows + s->chunk) + INDICES;
    if (p->length->symbolic || p->length->constant % s->chunk) /* each key has an address of its own */
        registers += 4 * s->chunk;
    if (s->team > 1) /* and each crew has its own keys */
        registers += INDICES / 4;
    int64_t local = s->rows * (s->chunk + 2) + (s->team > 1 ? 2 * s->rows + sums : 0);
    return s->group <= most && registers <= REGISTERS[target->family] &&
           4 * local * s->group <= min64(MAX_LOCAL_BYTES, target->local_bytes);
}

/* In multiply-adds. Until the device is full, the time is that of one work-item. */
static double sweep_cost(const Problem *p, const Sweep *s)
{
    enum { LOAD = 12, LOCAL = 4, BARRIER = 64, POWER = 24 };
    double rows = s->rows, sums = rows * s->vectors * p->lanes, exchange = LOCAL * ceil(rows / 4);
    double scores = p->depth * (rows * s->chunk + LOAD * (rows + s->chunk) / 4);
    double softmax = POWER * rows * (s->chunk + 1) + sums + s->crew * (exchange + 2 * rows) + 2 * BARRIER;
    double values = s->crew * s->chunk * (sums + LOAD * s->vectors + exchange);
    double merge = s->team > 1 ? (rows * s->vectors + 2) * (BARRIER + 2.0 * LOCAL * s->team) : 0;
    double item = ceil(p->keys / (s->crew * s->team * s->chunk)) * (scores + softmax + values) + merge;
    double crews = p->heads * ceil(p->queries / rows) * ceil(count_feature_tiles(p, s) / s->crew) * s->team;
    return item * fmax(1, crews * s->crew / (double)p->proposals->traits.threads);
}

static Schedule schedule_for(const Problem *p, const Sweep *s)
{
    Arena *arena = p->proposals->arena;
    Schedule schedule = {0};
    Axes order = {0};
    if (p->rows.count > 1)
        PUSH(arena, schedule.choices, (Choice){CHOICE_MERGE, p->rows, 0});
    schedule_add(arena, &schedule, CHOICE_VECTORISE, p->feature_axis, p->lanes);
    if (s->vectors > 1)
        schedule_add(arena, &schedule, CHOICE_UNROLL, p->feature_axis, s->vectors);
    if (s->rows > 1)
        schedule_add(arena, &schedule, CHOICE_UNROLL, p->rows.at[0], s->rows);
    if (s->rows > 1 && p->is_free && p->block->dims[p->rows.at[0]]->hi >= s->rows)
        schedule_add(arena, &schedule, CHOICE_FIT, p->rows.at[0], 0);
    if (p->rows.count)
        axes_add(&order, p->rows.at[0]);
    axes_add(&order, p->feature_axis);
    PUSH(arena, schedule.choices, (Choice){CHOICE_ORDER, order, 0});
    schedule_add(arena, &schedule, CHOICE_SWEEP, AXIS_SUM, s->chunk);
    schedule_add(arena, &schedule, CHOICE_CREW, p->feature_axis, s->crew);
    if (s->team > 1)
        schedule_add(arena, &schedule, CHOICE_SHARE, AXIS_SUM, s->team);
    if (p->proposals->target->family ==
        FAMILY_MALI) /* where an address from an index costs ten instructions */
        schedule_add(arena, &schedule, CHOICE_STEP, ANY_AXIS, 0);
    schedule_add(arena, &schedule, CHOICE_GROUP, ANY_AXIS, s->group);
    schedule_add(arena, &schedule, CHOICE_BIND, p->feature_axis, 1);
    return schedule;
}

static void propose_teams(Proposals *proposals, const Problem *p, Sweep s)
{
    for (s.team = 1; fits(p, &s) && (s.team == 1 || s.crew * s.team * s.chunk < 2 * p->keys); s.team *= 2)
        PUSH(proposals->arena, proposals->candidates,
             (Candidate){schedule_for(p, &s),
                         (uint32_t)(s.rows | s.vectors << 8 | s.chunk << 12 | s.team << 16),
                         sweep_cost(p, &s)});
}

uint64_t propose_sweeps(Proposals *proposals, const Prim *node, const Shape *block)
{
    enum { MAX_ROWS = 8, MAX_VECTORS = 4, MAX_CHUNK = 4, LONG_CACHE = 512 };
    const Prim *product = product_beneath(node->inputs[0]);
    Expr keys = node->inputs[0]->shape.dims[node->shape.rank];
    Problem p = {proposals,
                 block,
                 keys,
                 feature_axis(node->inputs[0], node->inputs[1]),
                 .keys = fmax((double)expr_typical(keys), keys->symbolic ? LONG_CACHE : 1),
                 .depth =
                     product ? (double)product->inputs[0]->shape.dims[product->shape.rank]->constant : 0};
    Expr features = block->dims[p.feature_axis];
    p.lanes = fitting_lanes(proposals->traits.lanes, features);
    choose_queries(&p, node);
    for (int rows = p.is_free ? 2 : 1; rows <= MAX_ROWS && rows < 2 * p.queries; rows *= 2)
        for (int vectors = 1; vectors <= MAX_VECTORS && vectors * p.lanes <= features->constant; vectors *= 2)
            for (int chunk = 2; chunk <= MAX_CHUNK; chunk *= 2)
                propose_teams(proposals, &p, (Sweep){rows, vectors, .chunk = chunk});
    const double facts[] = {proposals->target->family,  p.queries, p.is_free, p.heads, p.keys,
                            (double)features->constant, p.depth};
    return hash_bytes(PRIM_ATTEND, facts, sizeof facts);
}
