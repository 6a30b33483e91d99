/* Merging matches into regions, in linear time.
 *
 * An operator's depth is the most times that any path to it has left a backend. Neighbours of one backend
 * merge when their depths are equal:
 *
 *     a(0) -> b(0) ------------> c(1)      a and b merge; c cannot join them, as x would then both follow
 *               '--> x(1) -------^         and precede the region
 *
 * Every edge that leaves a region raises the depth, and none lowers it, so no path can return: there is no
 * cycle, however many backends take part. */
#include "partition/view.h"

static bool may_merge(const Match *a, const Match *b)
{
    return a && b && a->backend == b->backend && !a->backend->hooks.no_merge;
}

static Match *leader_of(Match *match)
{
    for (; match->merged; match = match->merged)
        if (match->merged->merged)
            match->merged = match->merged->merged;
    return match;
}

static void place(const Partition *partition, Operator *op, const Values *operands)
{
    for (int i = 0; i < operands->count; i++) {
        const Operator *source = operands->at[i]->producer;
        if (!is_in_play(partition, source))
            continue;
        int depth = source->depth + (source->match && !may_merge(source->match, op->match));
        op->depth = depth > op->depth ? depth : op->depth;
    }
    for (int i = 0; i < operands->count; i++) {
        const Operator *source = operands->at[i]->producer;
        if (!is_in_play(partition, source) || source->depth != op->depth ||
            !may_merge(source->match, op->match))
            continue;
        Match *theirs = leader_of(source->match), *ours = leader_of(op->match);
        if (ours != theirs)
            ours->merged = theirs;
    }
}

static void join_region(Partition *partition, Operator *op)
{
    Match *match = op->match, *leader = leader_of(match);
    if (!leader->region) {
        leader->region = NEW(partition->arena, Region);
        *leader->region = (Region){.partition = partition, .backend = match->backend};
    }
    Region *region = match->region = leader->region;
    PUSH(partition->arena, region->operators, op);
    if (op == match_root(match))
        PUSH(partition->arena, region->matches, match);
}

void merge_matches(Partition *partition)
{
    for (int i = 0; i < partition->operators.count; i++) {
        Operator *op = partition->operators.at[i];
        if (!op->match)
            place(partition, op, &op->operands);
        else if (op == match_root(op->match))
            place(partition, op, &op->match->shown->operands);
    }
    for (int i = 0; i < partition->operators.count; i++)
        if (partition->operators.at[i]->match)
            join_region(partition, partition->operators.at[i]);
}
