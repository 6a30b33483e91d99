/* GPUs. Their tiles are in gpu_tiles.c, and the numbers for each generation in cores.c. */
#include "base/arith.h"
#include "schedule/cores.h"
#include "schedule/policy.h"

enum { LANES = 4, LOOP_TEAM = 128 };
/* A compiler that unrolls two sums over one row keeps the row between them, for which these are too few. */
enum { FEW_REGISTERS = 64 };

static Traits gpu_traits(const Target *target)
{
    const Habits *habits = habits_of(target);
    bool cooperates = usual_group_size(target) <= target->max_group_size;
    return (Traits){.lanes = LANES,
                    .threads = habits->threads * max64(target->compute_units, 1),
                    .local_bytes = cooperates ? min64(habits->local_bytes, target->local_bytes) : 0,
                    .team = (int)min64(LOOP_TEAM, target->max_group_size),
                    .blocked = true,
                    .dialect.dots =
                        target->dots && !dots_take_vectors(target->dots) ? target->dots : DOTS_PLAIN,
                    .images = habits->images && target->max_texels,
                    .dialect.unsigned_indices = target->family == FAMILY_INTEL};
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
           (team < habits_of(p->target)->min_team || estimate->turns * team < (double)p->traits.threads))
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
        for (int t = 0, group = group_variant(p->target, usual_group_size(p->target), g);
             group && t < COUNT_OF(teams); t++) {
            teams[WHOLE_GROUP] = p->target->sub_group_language ? group : 0;
            if (!teams[t] || !may_share(p, &loops->estimate, teams[t], group))
                continue;
            Schedule *schedule = propose_variant(p, &loops->candidate, (unsigned)(g | t << 4));
            if (teams[t] > 1)
                schedule_add(p->arena, schedule, CHOICE_SHARE, AXIS_ROW, teams[t]);
            if (loops->estimate.longest_sum && habits_of(p->target)->registers <= FEW_REGISTERS)
                schedule_add(p->arena, schedule, CHOICE_ROLL, AXIS_ROW, 0);
            if (t == WHOLE_GROUP)
                schedule_add(p->arena, schedule, CHOICE_SUB_GROUPS, ANY_AXIS, 0);
            if (sizes_group)
                schedule_add(p->arena, schedule, CHOICE_GROUP, ANY_AXIS, group);
            if (parallel)
                schedule_add(p->arena, schedule, CHOICE_BIND, nest->loops[parallel - 1].name, 1);
        }
}

const Policy GPU_POLICY = {gpu_traits, propose_gpu_tiles, propose_items, propose_transposes};
