/* Puts each question to the target's policy, and chooses among its proposals. */
#include "schedule/schedule.h"

#include "schedule/policy.h"

const char *family_name(Family family)
{
    static const char *const NAMES[FAMILY_COUNT] = {"cpu", "mali", "adreno", "intel", "amd"};
    return NAMES[family];
}

static const Policy *policy_for(const Target *target)
{
    return target->family == FAMILY_CPU ? &CPU_POLICY : &GPU_POLICY;
}

/* At its peak, a phone's GPU takes about 10 ms over this much work for each of its threads. That leaves room
 * for a kernel that is fifty times slower. */
static Watchdog watchdog_of(const Target *target, const Traits *traits)
{
    enum { THREAD_WORK = 1 << 21, WAVES = 2 };
    return target->family == FAMILY_CPU ? (Watchdog){0}
                                        : (Watchdog){THREAD_WORK * traits->threads, WAVES * traits->threads};
}

Traits traits_of(const Target *target)
{
    Traits traits = policy_for(target)->traits(target);
    traits.attends = can_attend(target);
    traits.loads_halves = target->family != FAMILY_CPU;
    traits.watchdog = watchdog_of(target, &traits);
    traits.dialect.fused_multiply_add = target->has_fma;
    traits.dialect.exact_division = target->has_exact_division;
    traits.dialect.vector_library = target->has_vector_library;
    return traits;
}

/* ---- Tiles ---- */

static uint64_t product_key(const Product *product, const Target *target)
{
    const Prim *node = product->node;
    const Shape *space = &node->inputs[0]->shape;
    const int64_t facts[] = {target->family,
                             product->lanes,
                             node->inputs[0]->type,
                             target->half_precision,
                             node->shape.rank,
                             node->inputs[0]->facts.varies,
                             node->inputs[1]->facts.varies,
                             (int64_t)shape_typical(&source_of(node->inputs[0])->shape)};
    uint64_t key = hash_bytes(0, facts, sizeof facts);
    for (int axis = 0; axis < space->rank; axis++)
        key = hash_mix(key, (uint64_t)expr_typical(space->dims[axis]));
    return key;
}

/* One work-group runs a block. Its work-items are all busy with the block's turns, and wait for one another
 * only between groups. */
static void confine_to_block(Traits *traits)
{
    traits->threads = traits->team;
    traits->local_bytes = 0;
    traits->images = false;
}

static Schedule choose_tile(const Ir *ir, const Prim *node, const Target *target, const Tuner *tuner,
                            bool by_rows)
{
    Arena *arena = ir->arena;
    Proposals p = {.arena = arena_child(arena), .target = target, .traits = traits_of(target)};
    Product product = product_of(node, p.traits.lanes);
    Shape row = node->shape;
    for (int axis = 0; by_rows && axis < row.rank; axis++)
        row.dims[axis] = axis == product.lane_axis ? row.dims[axis] : expr_int(ir->exprs, 1);
    product.block = &row;
    if (by_rows)
        confine_to_block(&p.traits);
    policy_for(target)->propose_tiles(&p, product);

    const Prim *weight = source_of(node->inputs[1]);
    Table *widths = tuner && weight->facts.known ? tuner->widths : NULL;
    const int *packed = widths ? table_find(widths, weight->hash, NULL, NULL) : NULL;
    for (int i = 0; packed && i < p.candidates.count; i++)
        p.candidates.at[i].cost *= *packed == schedule_vectors(&p.candidates.at[i].schedule).count ? 1 : 1e3;
    Schedule tile = tuner_choose(tuner, arena, product_key(&product, target), p.candidates);
    int width = schedule_vectors(&tile).count;
    if (widths && !packed)
        table_add(tuner->arena, widths, weight->hash, COPY_ARRAY(tuner->arena, int, &width, 1));
    arena_free(p.arena);
    return tile;
}

static Schedule choose_sweep(Arena *arena, const Prim *node, const Shape *block, const Target *target,
                             const Tuner *tuner)
{
    Proposals p = {.arena = arena_child(arena), .target = target, .traits = traits_of(target)};
    uint64_t key = propose_sweeps(&p, node, block);
    Schedule sweep = tuner_choose(tuner, arena, key, p.candidates);
    arena_free(p.arena);
    return sweep;
}

/* Attention computes its first product in its own way, so that has no vectors, and nothing is packed for it.
 */
static void tile_attention(const Ir *ir, const Prim *node, const Target *target, const Tuner *tuner,
                           Schedule *tiles)
{
    const Prim *product = product_beneath(node->inputs[0]);
    const Schedule *sweep = &tiles[node->id];
    tiles[node->id] = choose_sweep(ir->arena, node, &node->shape, target, tuner);
    if (!product)
        return;
    tiles[product->id] = (Schedule){.key = sweep->key};
    schedule_add(ir->arena, &tiles[product->id], CHOICE_GROUP, ANY_AXIS,
                 schedule_amount(sweep, CHOICE_GROUP, ANY_AXIS));
}

Schedule *choose_tiles(const Ir *ir, const Target *target, const Tuner *tuner, bool by_rows)
{
    Schedule *tiles = NEW_ARRAY(ir->arena, Schedule, ir->nodes.count);
    const bool *live = ir_live_nodes(ir);
    for (int id = 0; id < ir->nodes.count; id++)
        if (live[id] && ir->nodes.at[id]->kind == PRIM_ATTEND)
            tile_attention(ir, ir->nodes.at[id], target, tuner, tiles);
        else if (live[id] && ir->nodes.at[id]->kind == PRIM_CONTRACT)
            tiles[id] = choose_tile(ir, ir->nodes.at[id], target, by_rows ? NULL : tuner, by_rows);
    return tiles;
}

/* ---- Launches ---- */

/* The tiles for a block of a product's results that can read its weights as the group's own tile has them
 * packed: one panel at a time, or, if they `may_widen`, several. */
static void refit_tile(Proposals *p, const Group *group, const Shape *block, bool may_widen)
{
    Proposals all = *p;
    Product product = product_of(group->contraction, p->traits.lanes);
    product.block = block;
    policy_for(p->target)->propose_tiles(&all, product);
    const Choice *pack = schedule_find(&group->schedule, CHOICE_PACK, ANY_AXIS);
    int own = schedule_vectors(&group->schedule).count;
    for (Candidate *tile = all.candidates.at; tile < all.candidates.at + all.candidates.count; tile++) {
        int count = schedule_vectors(&tile->schedule).count;
        if (count != own &&
            !(may_widen && count % own == 0 && (int64_t)count_lane_tiles(&product, own) % (count / own) == 0))
            continue;
        if (pack)
            PUSH(p->arena, tile->schedule.choices, *pack);
        PUSH(p->arena, p->candidates, *tile);
    }
}

static Shape with_few_rows(Exprs *x, const Group *group)
{
    Shape block = group->block;
    for (int axis = 0; axis < block.rank; axis++)
        if (block.dims[axis]->symbolic && !(group->contraction->inputs[1]->facts.varies >> axis & 1))
            block.dims[axis] = expr_int(x, 1);
    return block;
}

/* A loop has no second tile for few rows, and has chosen the size of its work-groups already. */
static void refit_to_block(Proposals *p, Exprs *x, const Launch *launch, const Group *group)
{
    Shape block = launch_loops(launch) || launch->has_few_rows ? with_few_rows(x, group) : group->block;
    confine_to_block(&p->traits);
    refit_tile(p, group, &block, !launch_loops(launch));
    for (int i = 0; i < p->candidates.count; i++)
        schedule_remove(&p->candidates.at[i].schedule, CHOICE_GROUP);
}

Schedule tile_for_few_rows(const Generator *generator, const Tuner *tuner, const Group *group)
{
    Shape block = with_few_rows(generator->x, group);
    if (group->contraction->kind == PRIM_ATTEND)
        return choose_sweep(generator->arena, group->contraction, &block, generator->target, tuner);
    Proposals p = {
        .arena = arena_child(generator->arena), .target = generator->target, .traits = *generator->traits};
    refit_tile(&p, group, &block, true);
    if (!p.candidates.count) { /* none reads the weights as they are packed, so the tile overhangs instead */
        PUSH(p.arena, p.candidates, (Candidate){.schedule = schedule_copy(p.arena, &group->schedule)});
        schedule_remove(&p.candidates.at[0].schedule, CHOICE_FIT);
    }
    Schedule tile = tuner_choose(tuner, generator->arena, hash_mix(group->schedule.key, 1), p.candidates);
    arena_free(p.arena);
    return tile;
}

/* In a chain, the work-items have their blocks already. */
static void propose_items(Proposals *p, Exprs *x, const Launch *launch, const Group *group,
                          const Loops *loops)
{
    if (launch->blocks) {
        propose_variant(p, &loops->candidate, 0);
        return;
    }
    Nest *nest = NEW(p->arena, Nest);
    nest_apply(nest, x, group, &loops->candidate.schedule);
    policy_for(p->target)->propose_items(p, launch, nest, loops);
}

static Schedule schedule_group(const Generator *generator, const Tuner *tuner, const Launch *launch,
                               const Group *group, Proposals *p)
{
    const Prim *node = group->contraction;
    if (node && node->kind == PRIM_ATTEND)
        return group->schedule;
    if (node && !launch->blocks) { /* the question was its tile, and has been answered */
        Nest *nest = NEW(p->arena, Nest);
        nest_apply(nest, generator->x, group, &group->schedule);
        double depth = shape_typical(&node->inputs[0]->shape) / shape_typical(&node->shape);
        Loops tile = {{.schedule = group->schedule, .cost = 1},
                      {.cost = nest_copies(nest) * (depth + group->size), .turns = 1}};
        policy_for(p->target)->propose_items(p, launch, nest, &tile);
        return tuner_choose(NULL, generator->arena, group->schedule.key, p->candidates);
    }
    if (node)
        refit_to_block(p, generator->x, launch, group);
    LoopsList list = node ? (LoopsList){0} : propose_loops(generator, p->arena, launch, group);
    for (int i = 0; i < list.count; i++)
        propose_items(p, generator->x, launch, group, &list.at[i]);
    if (policy_for(p->target)->propose_transposes && !launch->blocks && !launch->at_load &&
        launch->groups.count == 1)
        policy_for(p->target)->propose_transposes(p, generator->x, group);
    uint64_t key =
        hash_mix(group_key(group), (uint64_t)p->target->family * MAX_LANES + (uint64_t)p->traits.lanes);
    return tuner_choose(launch->at_load ? NULL : tuner, generator->arena, key, p->candidates);
}

void schedule_launch(const Generator *generator, const Tuner *tuner, const Launch *launch)
{
    for (int g = 0; g < launch->groups.count; g++) {
        Proposals p = {.arena = arena_child(generator->arena),
                       .target = generator->target,
                       .traits = *generator->traits};
        launch->groups.at[g]->schedule = schedule_group(generator, tuner, launch, launch->groups.at[g], &p);
        arena_free(p.arena);
    }
}
