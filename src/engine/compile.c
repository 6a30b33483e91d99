#include "engine/compile.h"

#include "base/arith.h"
#include "codegen/codegen.h"
#include "passes/passes.h"
#include "schedule/schedule.h"

/* The work that a kernel stands for: what it computes twice, or for lanes that it throws away, is not
 * counted. */
static int64_t count_flops(const Launch *launch)
{
    int64_t flops = 0;
    for (int g = 0; g < launch->groups.count; g++)
        for (int i = 0; i < launch->groups.at[g]->members.count; i++) {
            const Prim *node = launch->groups.at[g]->members.at[i];
            int each = node->kind == PRIM_CONTRACT ? 2 : node->kind == PRIM_MAP || node->kind == PRIM_REDUCE;
            if (each && !node->transform)
                flops = saturating_add(flops, saturating_mul(each, shape_count(&node->inputs[0]->shape)));
        }
    return flops;
}

Plan *compile_graph(Ir *ir, const Target *target, const Tuner *tuner)
{
    Plan *plan = NEW(ir->arena, Plan);
    Schedule schedule = schedule_for(target);
    ir = fold_graph(ir);
    if (schedule.winograd && !ir->unfused)
        ir = winograd_graph(ir, &schedule);
    if (target->half_precision)
        ir = halve_weights(ir);
    schedule_contractions(ir, target, tuner);
    ir = pack_operands(ir);

    Layout *layouts = choose_layouts(ir, &schedule);
    halve_activations(ir, layouts, target->half_precision);
    Launches launches = fuse_graph(ir, layouts, target, &schedule, plan);
    for (int i = 0; i < launches.count; i++) {
        for (int g = 0; launches.at[i].blocks && g < launches.at[i].groups.count; g++)
            schedule_block(ir->arena, launches.at[i].groups.at[g], &schedule);
        if (launches.at[i].groups.count)
            generate_kernel(ir->arena, &launches.at[i], &schedule, target, ir->exprs);
        launches.at[i].step->flops = count_flops(&launches.at[i]);
    }
    plan_memory(ir->arena, plan, target);
    return plan;
}
