#include "api/compile.h"

#include "codegen/codegen.h"
#include "passes/passes.h"
#include "schedule/schedule.h"

Plan *compile_graph(Ir *ir, const Target *target, const Tuner *tuner)
{
    Plan *plan = NEW(ir->arena, Plan);
    ir = fold_graph(ir);
    schedule_contractions(ir, target, tuner);
    ir = pack_operands(ir);
    Launches launches = fuse_graph(ir, choose_minor_axes(ir), target, plan);

    Schedule schedule = schedule_for(target);
    for (int i = 0; i < launches.count; i++)
        if (launches.at[i].groups.count)
            generate_kernel(ir->arena, &launches.at[i], &schedule, target, ir->exprs);
    plan_memory(ir->arena, plan, target);
    return plan;
}
