#include "engine/compile.h"

#include "ir/memory.h"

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
    return (Generator){c->ir->arena, c->ir->exprs, c->target, &c->traits, c->exact, c->plan};
}

/* Lowering has run already. It is in the list so that its result can be seen like any other. */
static void lower(Compilation *c)
{
    (void)c;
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
    c->tiles = choose_tiles(c->ir, c->target, c->tuner);
}

static void pack(Compilation *c)
{
    c->ir = pack_operands(c->ir, &c->tiles);
}

static void layout(Compilation *c)
{
    c->layouts = choose_layouts(c->ir, c->tiles, &c->traits);
    halve_activations(c->ir, c->layouts, c->target->half_precision);
    c->exact = find_exact_nodes(c->ir);
}

static void fuse(Compilation *c)
{
    Fusing fusing = fusing_of(c);
    c->launches = fuse_graph(&fusing, c->plan);
}

static void chain(Compilation *c)
{
    Fusing fusing = fusing_of(c);
    if (c->traits.chains && !c->ir->unfused)
        c->launches = chain_launches(&fusing, &c->traits, c->tuner, c->plan, c->launches);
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

/* Only one kernel's IR is held at a time. */
static void generate(Compilation *c)
{
    Generator generator = generator_of(c);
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
    {"fold",     FORM_GRAPH,     FORM_GRAPH,     fold},
    {"halve",    FORM_GRAPH,     FORM_GRAPH,     halve},
    {"tile",     FORM_GRAPH,     FORM_TILES,     tile},
    {"pack",     FORM_TILES,     FORM_TILES,     pack},
    {"layout",   FORM_TILES,     FORM_LAYOUTS,   layout},
    {"fuse",     FORM_LAYOUTS,   FORM_LAUNCHES,  fuse},
    {"chain",    FORM_LAUNCHES,  FORM_LAUNCHES,  chain},
    {"schedule", FORM_LAUNCHES,  FORM_SCHEDULES, schedule},
    {"vary",     FORM_SCHEDULES, FORM_SCHEDULES, vary},
    {"steps",    FORM_SCHEDULES, FORM_STEPS,     steps},
    {"generate", FORM_STEPS,     FORM_KERNELS,   generate},
    {"memory",   FORM_KERNELS,   FORM_PLAN,      memory},
    {0},
};
// clang-format on

Plan *compile_graph(Ir *ir, const Target *target, const Tuner *tuner, const Observer *observer)
{
    Compilation c = {target, traits_of(target), tuner, observer, .ir = ir, .plan = NEW(ir->arena, Plan)};
    *c.plan = (Plan){.arena = ir->arena, .sizes = ir->exprs, .target = *target};
    for (c.pass = PASSES; c.pass->name; c.pass++) {
        c.pass->run(&c);
        show(&c);
    }
    return c.plan;
}
