#include "engine/compile.h"

#include "ir/loop.h"
#include "ir/memory.h"
#include "kernel/convoy.h"

static void show(Compilation *c)
{
    if (c->observer)
        c->observer->see(c->observer->user, c);
}

static Fusing fusing_of(const Compilation *c)
{
    return fusing_for(c->ir, c->tiles, c->layouts, c->target, &c->traits);
}

static Generator generator_of(const Compilation *c)
{
    return (Generator){c->ir->arena, c->ir->exprs, c->target, &c->traits, .plan = c->plan};
}

/* Lowering has run already. It is in the list so that its result can be seen like any other. */
static void lower(Compilation *c)
{
    (void)c;
}

static void attend(Compilation *c)
{
    if (c->traits.attends && !c->ir->unfused && !c->is_kernel)
        c->ir = find_attention(c->ir);
}

static void bytes(Compilation *c)
{
    if (!c->ir->unfused)
        c->ir = find_byte_products(c->ir, c->traits.dialect.dots, c->target->half_precision);
}

/* Halves would lose the digits that its sums cancel. */
static void winograd(Compilation *c)
{
    if (c->traits.winograd && !c->ir->unfused && !c->is_kernel && !c->target->half_precision)
        c->ir = convolve_by_winograd(c->ir, &c->traits);
}

static void fold(Compilation *c)
{
    c->ir = fold_graph(c->ir);
}

static void halve(Compilation *c)
{
    if (c->target->half_precision)
        c->ir = halve_weights(c->ir);
}

static void tile(Compilation *c)
{
    c->tiles = choose_tiles(c->ir, c->target, c->tuner, c->is_kernel);
}

static void pack(Compilation *c)
{
    c->ir = pack_operands(c->ir, &c->tiles);
}

static void layout(Compilation *c)
{
    c->layouts = choose_layouts(c->ir, c->tiles, &c->traits);
    halve_activations(c->ir, &c->traits, c->layouts, c->target->half_precision);
}

static void fuse(Compilation *c)
{
    if (c->shared_inputs)
        find_growths(c->ir, c->shared_inputs, c->plan);
    Fusing fusing = fusing_of(c);
    c->launches = fuse_graph(&fusing, c->plan);
    const bool *exact = find_exact_nodes(c->ir);
    for (int i = 0; i < c->launches.count; i++)
        for (int g = 0; g < c->launches.at[i].groups.count; g++)
            c->launches.at[i].groups.at[g]->exact = exact;
}

static void chain(Compilation *c)
{
    Fusing fusing = fusing_of(c);
    if (c->traits.chains && !c->ir->unfused && !c->is_kernel)
        c->launches = chain_launches(&fusing, &c->traits, c->tuner, c->plan, c->launches);
}

static Compilation begin(Ir *ir, const Target *target, const Tuner *tuner, const Observer *observer)
{
    Plan *plan = NEW(ir->arena, Plan);
    *plan = (Plan){.arena = ir->arena, .sizes = ir->exprs, .target = *target};
    return (Compilation){target, traits_of(target), tuner, observer, PASSES, .ir = ir, .plan = plan};
}

static void run_passes(Compilation *c, Form last)
{
    for (; c->pass->name && c->pass->output <= last; c->pass++) {
        c->pass->run(c);
        show(c);
    }
}

static Repeat *repeat_for(const Compilation *c, const Step *call)
{
    Exprs *x = c->ir->exprs;
    int depth = 0;
    for (const Repeat *outer = c->repeat; outer; outer = outer->outer)
        depth++;
    Expr passes = call->call->body->passes, counts = expr_offset(x, passes, 1);
    Repeat repeat = {.outer = c->repeat,
                     .origin = call->results.at[0].node->provenance.origin,
                     .passes = passes,
                     .counter = expr_counter(x, 2 * depth, counts),
                     .start = expr_counter(x, 2 * depth + 1, counts)};
    return COPY_ARRAY(c->ir->arena, Repeat, &repeat, 1);
}

static Launches compile_body(const Compilation *c, Step *call, Repeat *repeat, bool is_kernel)
{
    Compilation inner =
        begin(loop_body_at(call->call->body, repeat->counter), c->target, c->tuner, c->observer);
    inner.repeat = repeat;
    inner.is_kernel = is_kernel;
    run_passes(&inner, FORM_LAUNCHES);
    Fusing fusing = fusing_of(c);
    return splice_body(&fusing, c->plan, call, repeat, inner.plan, inner.launches);
}

static bool may_be_kernel(const Body *body)
{
    bool may = !body->conditional && !body->ir->unfused;
    for (int id = 0; id < body->ir->nodes.count; id++)
        may &= body->ir->nodes.at[id]->kind != PRIM_CALL;
    return may;
}

/* Tiles depend on which form a loop takes, and that is known only after fusion, so a large one is compiled
 * twice. */
static Launches compile_loop(const Compilation *c, Step *call)
{
    Repeat *repeat = repeat_for(c, call);
    if (may_be_kernel(call->call->body)) {
        int buffer_count = c->plan->buffers.count;
        Launches launches = compile_body(c, call, repeat, true);
        Fusing fusing = fusing_of(c);
        if (join_loop(&fusing, &c->traits, c->plan, repeat, &launches))
            return launches;
        c->plan->buffers.count = buffer_count;
    }
    return compile_body(c, call, repeat, false);
}

static void loop(Compilation *c)
{
    Arena *arena = c->ir->arena;
    Launches at_load = {0}, at_run = {0};
    for (Launch *launch = c->launches.at; launch < c->launches.at + c->launches.count; launch++) {
        bool is_loop = launch->step && launch->step->call && launch->step->call->body;
        Launches own = is_loop ? compile_loop(c, launch->step) : (Launches){launch, 1, 1};
        for (int i = 0; i < own.count; i++) {
            Launches *list = own.at[i].at_load ? &at_load : &at_run;
            PUSH(arena, *list, own.at[i]);
        }
    }
    for (int i = 0; i < at_run.count; i++)
        PUSH(arena, at_load, at_run.at[i]);
    c->launches = at_load;
}

static void schedule(Compilation *c)
{
    Generator generator = generator_of(c);
    for (int i = 0; i < c->launches.count; i++)
        schedule_launch(&generator, c->tuner, &c->launches.at[i]);
}

static void vary(Compilation *c)
{
    Generator generator = generator_of(c);
    c->launches = vary_launches(&generator, c->tuner, c->launches);
}

static void steps(Compilation *c)
{
    list_steps(c->ir->arena, c->launches, c->plan);
}

/* A few launches cost little, and their kernels may then serve other plans too. */
static bool wants_convoys(const Compilation *c)
{
    enum { MIN_LAUNCHES = 8 };
    int count = 0;
    for (const Launch *launch = c->launches.at; launch < c->launches.at + c->launches.count; launch++)
        count += launch->at_load ? 0 : launch->repeat && !launch->repeat->is_kernel ? MIN_LAUNCHES : 1;
    return c->traits.convoys && !c->ir->unfused && count >= MIN_LAUNCHES;
}

/* Only one kernel's IR is held at a time. */
static void generate(Compilation *c)
{
    Generator generator = generator_of(c);
    generator.convoys = wants_convoys(c);
    for (int i = 0; i < c->launches.count; i++) {
        if (!c->launches.at[i].groups.count)
            continue;
        Arena *scratch = arena_child(generator.arena);
        c->kernel = generate_kernel(&generator, scratch, &c->launches.at[i]);
        c->step = c->launches.at[i].step;
        show(c);
        c->kernel = NULL;
        arena_free(scratch);
    }
}

static void convoy(Compilation *c)
{
    plan_form_convoys(c->plan);
}

static void memory(Compilation *c)
{
    Arena *scratch = arena_child(c->ir->arena);
    plan_make_room(c->plan, scratch);
    arena_free(scratch);
}

/* Tiles are chosen before fusion, since weights are packed and activations laid out to suit them. */
// clang-format off
const Pass PASSES[] = {
    {"lower",    FORM_GRAPH,     FORM_GRAPH,     lower},
    {"attend",   FORM_GRAPH,     FORM_GRAPH,     attend},
    {"bytes",    FORM_GRAPH,     FORM_GRAPH,     bytes},
    {"winograd", FORM_GRAPH,     FORM_GRAPH,     winograd},
    {"fold",     FORM_GRAPH,     FORM_GRAPH,     fold},
    {"halve",    FORM_GRAPH,     FORM_GRAPH,     halve},
    {"tile",     FORM_GRAPH,     FORM_TILES,     tile},
    {"pack",     FORM_TILES,     FORM_TILES,     pack},
    {"layout",   FORM_TILES,     FORM_LAYOUTS,   layout},
    {"fuse",     FORM_LAYOUTS,   FORM_LAUNCHES,  fuse},
    {"chain",    FORM_LAUNCHES,  FORM_LAUNCHES,  chain},
    {"loop",     FORM_LAUNCHES,  FORM_LAUNCHES,  loop},
    {"schedule", FORM_LAUNCHES,  FORM_SCHEDULES, schedule},
    {"vary",     FORM_SCHEDULES, FORM_SCHEDULES, vary},
    {"steps",    FORM_SCHEDULES, FORM_STEPS,     steps},
    {"generate", FORM_STEPS,     FORM_KERNELS,   generate},
    {"convoy",   FORM_KERNELS,   FORM_KERNELS,   convoy},
    {"memory",   FORM_KERNELS,   FORM_PLAN,      memory},
    {0},
};
// clang-format on

Plan *compile_graph(Ir *ir, const Target *target, const Tuner *tuner, const Observer *observer)
{
    Compilation c = begin(ir, target, tuner, observer);
    c.shared_inputs = ir->shared_inputs;
    run_passes(&c, FORM_PLAN);
    return c.plan;
}
