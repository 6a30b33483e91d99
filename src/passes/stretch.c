/* Stretches of small launches, for devices whose work-items are whole cores.
 *
 * A plan with free dimensions is scheduled for their usual sizes. But a language model then runs on one
 * token, for which a norm, a rotation or a rounding costs far less than its launch. So neighbours that have
 * no product get one more variant, in which a single work-item runs them in turn. */
#include "passes/passes.h"

enum { MIN_LAUNCHES = 3, MAX_ELEMENTS = 1 << 16 }; /* a core takes about a launch's time over that many */

/* Those that it loads and stores. Weights are left out, since a table is seldom read whole. */
static Expr count_elements(Exprs *x, const Group *group)
{
    Expr count = expr_int(x, 0);
    for (int i = 0; i < group->stores.count; i++)
        count = expr_add(x, count, shape_volume(x, &group->stores.at[i].node->shape));
    for (int i = 0; i < group->loads.count; i++)
        if (!group->loads.at[i].node->facts.known)
            count = expr_add(x, count, shape_volume(x, &group->loads.at[i].node->shape));
    return count;
}

/* The longest that starts with the first of these launches. */
static Launch stretch_from(const Fusing *fusing, const Launch *launches, int count)
{
    Exprs *x = fusing->ir->exprs;
    Launch stretch = {.blocks = expr_int(x, 1), .condition = expr_int(x, MAX_ELEMENTS)};
    for (int i = 0, buffers = 0, size = 0; i < count; i++) {
        Group *group = lone_group(&launches[i]);
        if (!group || group->contraction || !shape_is_free(&group->space))
            break;
        Expr spare = expr_sub(x, stretch.condition, count_elements(x, group));
        buffers += count_buffers(group);
        size += group->size;
        if (spare->hi < 0 || buffers > fusing->max_buffers || size > MAX_GROUP_SIZE)
            break;
        stretch.condition = spare;
        PUSH(fusing->ir->arena, stretch.groups, group);
    }
    return stretch;
}

Launches join_stretches(const Fusing *fusing, Launches launches)
{
    Arena *arena = fusing->ir->arena;
    Launches joined = {0};
    for (int i = 0; i < launches.count;) {
        Launch stretch = stretch_from(fusing, &launches.at[i], launches.count - i);
        if (stretch.groups.count < MIN_LAUNCHES) {
            PUSH(arena, joined, launches.at[i]);
            i++;
            continue;
        }
        for (int g = 0; g < stretch.groups.count; g++) {
            PUSH(arena, stretch.unchained, launches.at[i + g]);
            stretch.groups.at[g] = group_copy(arena, stretch.groups.at[g]);
        }
        PUSH(arena, joined, stretch);
        i += stretch.groups.count;
    }
    return joined;
}
