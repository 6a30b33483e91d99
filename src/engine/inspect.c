#include "engine/inspect.h"

#include "codegen/nest.h"

#include <inttypes.h>

static const char *const BUFFER_KINDS[] = {"input", "output", "activation", "weight", "local"};

/* ---- Printing ---- */

static void print_graph(Text *text, const Compilation *c, Form form)
{
    const bool *live = ir_live_nodes(c->ir);
    ir_print(text, c->ir);
    for (int id = 0; form >= FORM_TILES && id < c->ir->nodes.count; id++) {
        const Layout *layout = form == FORM_LAYOUTS && live[id] ? &c->layouts[id] : NULL;
        if (live[id] && prim_is_product(c->ir->nodes.at[id])) {
            text_printf(text, "tile of %%%d: ", id);
            schedule_print(text, &c->tiles[id]);
            text_add(text, "\n");
        }
        if (layout && layout->axis >= 0)
            text_printf(text,
                        layout->lanes ? "layout of %%%d: axis %d innermost, in blocks of %d\n"
                                      : "layout of %%%d: axis %d innermost\n",
                        id, layout->axis, layout->lanes);
        if (layout && layout->half)
            text_printf(text, "layout of %%%d: halves\n", id);
    }
}

static void print_place(Text *text, const char *verb, const Prim *node, const Place *place)
{
    text_printf(text, "    %s %%%d, %s %d at ", verb, node->id, BUFFER_KINDS[place->buffer->kind],
                place->buffer->id);
    expr_print(text, place->address);
    text_add(text, "\n");
}

static void print_group(Text *text, const Group *group)
{
    text_printf(text,
                "  group over %s:", shape_describe(text->arena, group->stores.at->node->type, &group->block));
    for (int i = group->members.count - 1; i >= 0; i--)
        text_printf(text, " %%%d", group->members.at[i]->id);
    text_add(text, "\n");
    for (int i = 0; i < group->loads.count; i++)
        print_place(text, "loads", group->loads.at[i].node, &group->loads.at[i].place);
    for (int i = 0; i < group->stores.count; i++)
        print_place(text, "stores", group->stores.at[i].node, &group->stores.at[i].place);
}

static void print_launches(Text *text, const Compilation *c, Form form)
{
    for (int i = 0; i < c->launches.count; i++) {
        const Launch *launch = &c->launches.at[i];
        text_printf(text, "%s %d%s",
                    !launch->groups.count  ? "call"
                    : launch_loops(launch) ? "loop"
                    : launch->blocks       ? "chain"
                                           : "launch",
                    i,
                    launch->at_load                           ? ", at load"
                    : launch->repeat && !launch_loops(launch) ? ", in each pass"
                                                              : "");
        if (launch->condition) {
            text_add(text, ", unless negative ");
            expr_print(text, launch->condition);
        }
        if (form >= FORM_SCHEDULES && launch->groups.count) {
            text_add(text, ": ");
            launch_print_schedule(text, launch);
        }
        text_add(text, "\n");
        for (int g = 0; g < launch->groups.count; g++)
            print_group(text, launch->groups.at[g]);
    }
}

static void print_steps(Text *text, const Plan *plan)
{
    for (int s = 0; s < plan->steps.count; s++) {
        const Step *step = plan->steps.at[s];
        text_printf(text, "step %d, %" PRId64 " flops:", s, step_flops(step));
        for (int i = 0; i < step->origins.count; i++)
            text_printf(text, " %.64s", step->origins.at[i]->op);
        text_add(text, "\n");
    }
}

static void print_convoys(Text *text, const Plan *plan)
{
    for (Step *const *step = plan->steps.at; step < plan->steps.at + plan->steps.count; step++)
        if ((*step)->convoy)
            text_printf(text, "%s is routine %d of %s\n", (*step)->name, (*step)->entry,
                        (*step)->convoy->name);
        else
            text_printf(text, "%s is in no convoy\n", (*step)->name);
}

static void print_memory(Text *text, const Plan *plan)
{
    for (int i = 0; i < plan->buffers.count; i++) {
        const Buffer *buffer = plan->buffers.at[i];
        text_printf(text, "%s %d: %" PRId64 " bytes", BUFFER_KINDS[buffer->kind], i, buffer_bytes(buffer));
        if (buffer->kind == BUFFER_ACTIVATION)
            text_printf(text, ", at %" PRId64 " in pool %d", buffer->offset, buffer->number);
        if (buffer->growth)
            text_printf(text, ", continuing the model's input %d", buffer->growth->past->number);
        text_add(text, "\n");
    }
    guards_print(text, plan->sizes);
}

/* To set beside the kernel's own counts, which include what it multiplies twice. */
static void print_demand(Text *text, const Step *step)
{
    double needed = 0;
    for (int i = 0; i < step->work.count; i++)
        if (step->work.at[i]->kind == PRIM_CONTRACT)
            needed += shape_typical(&step->work.at[i]->inputs[0]->shape);
    text_printf(text, "%.0f multiply-adds are needed; %.0f work-items\n", needed,
                (double)expr_typical(step->items));
}

void compilation_print(Text *text, const Compilation *c)
{
    Form form = c->pass->output;
    if (c->kernel) {
        text_printf(text, "kernel %s\n", c->step->name);
        kernel_print(text, c->kernel);
        print_demand(text, c->step);
    } else if (form <= FORM_LAYOUTS) {
        print_graph(text, c, form);
    } else if (form <= FORM_SCHEDULES) {
        print_launches(text, c, form);
    } else {
        (form == FORM_STEPS     ? print_steps
         : form == FORM_KERNELS ? print_convoys
                                : print_memory)(text, c->plan);
    }
}

/* ---- Verifying ---- */

static const char *verify_graph(const Compilation *c, Form form)
{
    const char *broken = ir_verify(c->ir);
    const bool *live = ir_live_nodes(c->ir);
    for (int id = 0; !broken && form >= FORM_TILES && id < c->ir->nodes.count; id++) {
        const Prim *node = c->ir->nodes.at[id];
        if (live[id] && prim_is_product(node) && !c->tiles[id].key)
            broken = "a contraction has no tile";
        if (form == FORM_LAYOUTS && c->layouts[id].axis >= node->shape.rank)
            broken = "a layout has an axis that its node lacks";
    }
    return broken;
}

static const char *verify_schedule(const Compilation *c, const Launch *launch, const Group *group)
{
    Nest nest;
    const char *refusal = nest_apply(&nest, c->ir->exprs, group, &group->schedule);
    if (!refusal && schedule_cooperates(nest.schedule) && launch->groups.count > 1)
        return "a group whose work-items cooperate has a launch of its own";
    if (!refusal && launch->blocks &&
        (nest.bound || (launch_group_size(launch) > 1 && !launch_loops(launch))))
        return "a chain's work-items are its blocks, one to a work-group";
    return refusal;
}

/* `filled` tells, for each buffer, whether a launch so far has stored into it. */
static const char *verify_launch(const Compilation *c, const Launch *launch, bool *filled)
{
    for (int i = 0; !launch->groups.count && i < launch->step->arguments.count; i++)
        filled[launch->step->arguments.at[i].buffer->id] |= launch->step->arguments.at[i].written;
    for (int g = 0; g < launch->groups.count; g++) {
        const Group *group = launch->groups.at[g];
        for (int i = 0; i < group->loads.count; i++) {
            const Buffer *buffer = group->loads.at[i].place.buffer;
            if (!filled[buffer->id] && buffer->kind != BUFFER_INPUT && !buffer->data && !buffer->growth)
                return "a group loads from a buffer that nothing has filled";
            if (launch->at_load && buffer->kind != BUFFER_WEIGHT)
                return "a launch at load reads what is not a weight";
        }
        for (int i = 0; i < group->stores.count; i++) {
            const Buffer *buffer = group->stores.at[i].place.buffer;
            if (buffer->kind == BUFFER_INPUT || (buffer->kind == BUFFER_LOCAL && !launch->blocks))
                return "a group stores into an input, or into local memory outside a chain";
            filled[buffer->id] = true;
        }
        const char *broken = c->pass->output == FORM_SCHEDULES ? verify_schedule(c, launch, group) : NULL;
        if (broken)
            return broken;
    }
    return NULL;
}

static const char *verify_launches(const Compilation *c)
{
    bool *filled = NEW_ARRAY(c->ir->arena, bool, c->plan->buffers.count);
    for (int i = 0; i < c->launches.count; i++) {
        const char *broken = verify_launch(c, &c->launches.at[i], filled);
        if (broken)
            return arena_printf(c->ir->arena, "launch %d: %s", i, broken);
    }
    for (int k = 0; k < c->plan->outputs.count; k++) {
        const Buffer *output = c->plan->outputs.at[k];
        bool is_passed_on = output->growth && !output->growth->pitch;
        if (!shape_is_empty(&output->shape) && !is_passed_on && !filled[output->id])
            return "nothing fills an output";
    }
    return NULL;
}

static bool overlap(const Buffer *a, const Buffer *b)
{
    return a != b && a->kind == BUFFER_ACTIVATION && b->kind == BUFFER_ACTIVATION && a->number == b->number &&
           a->room && b->room && a->offset < b->offset + b->room && b->offset < a->offset + a->room;
}

/* Follows the steps, and notes which activations a later one's store has spoiled. */
static const char *verify_memory(Arena *arena, const Plan *plan)
{
    VEC(const Buffer *) stored = {0};
    bool *spoiled = NEW_ARRAY(arena, bool, plan->buffers.count),
         *seen = NEW_ARRAY(arena, bool, plan->buffers.count);
    for (int s = 0; s < plan->steps.count; s++) {
        const Step *step = plan->steps.at[s];
        for (int i = 0; i < step->arguments.count; i++) {
            const Buffer *buffer = step->arguments.at[i].buffer;
            if (buffer->kind != BUFFER_ACTIVATION || !buffer->room || seen[buffer->id])
                continue;
            if (buffer->offset + buffer->room > plan->pools.at[buffer->number])
                return "an activation does not fit its pool";
            for (int k = stored.count - 1; k >= 0; k--)
                if ((spoiled[stored.at[k]->id] = overlap(buffer, stored.at[k])))
                    stored.at[k] = stored.at[--stored.count];
            seen[buffer->id] = true;
            PUSH(arena, stored, buffer);
        }
        for (int i = 0; i < step->arguments.count; i++)
            if (spoiled[step->arguments.at[i].buffer->id])
                return "two activations that are alive together share memory";
    }
    return NULL;
}

const char *compilation_verify(const Compilation *c)
{
    Form form = c->pass->output;
    if (c->kernel)
        return kernel_verify(c->kernel);
    if (form <= FORM_LAYOUTS)
        return verify_graph(c, form);
    if (form <= FORM_SCHEDULES)
        return verify_launches(c);
    if (form == FORM_PLAN)
        return verify_memory(c->ir->arena, c->plan);
    return c->plan->steps.count == c->launches.count ? NULL : "a launch has no step";
}
