#include "engine/recipe.h"

#include "base/host.h"
#include "engine/inspect.h"

#include <string.h>

static Family choose_family(Arena *arena, Family own, const char *schedule)
{
    if (!schedule || !strcmp(schedule, "auto"))
        return own;
    Text choices = {.arena = arena};
    for (Family family = 0; family < FAMILY_COUNT; family++) {
        if (!strcmp(schedule, family_name(family)))
            return family;
        text_printf(&choices, ", %s", family_name(family));
    }
    fail(arena->trap, FUSECL_INVALID_ARGUMENT, "there is no schedule '%.200s'; the schedules are auto%s",
         schedule, text_string(&choices));
}

static bool is_half(Trap *trap, const char *precision)
{
    if (precision && strcmp(precision, "fp16") != 0 && strcmp(precision, "fp32") != 0)
        fail(trap, FUSECL_INVALID_ARGUMENT, "there is no precision '%.200s'; the precisions are fp32, fp16",
             precision);
    return precision && !strcmp(precision, "fp16");
}

static const char *choose_dump(Arena *arena, const char *name)
{
    if (!name || !strcmp(name, "all"))
        return name ? "all" : NULL;
    Text names = {.arena = arena};
    for (const Pass *pass = PASSES; pass->name; pass++) {
        if (!strcmp(name, pass->name))
            return pass->name;
        text_printf(&names, ", %s", pass->name);
    }
    fail(arena->trap, FUSECL_INVALID_ARGUMENT, "there is no pass '%.200s'; the passes are all%s", name,
         text_string(&names));
}

static uint32_t choose_as_tuned(void *user, uint64_t key, const uint32_t *codes, int count)
{
    return answers_find(user, key, codes, count);
}

void recipe_init(Recipe *recipe, Arena *arena, Target target, const fusecl_session_options *options)
{
    target.family = choose_family(arena, target.family, options->schedule);
    target.half_precision = is_half(arena->trap, options->precision);
    *recipe = (Recipe){.target = target,
                       .no_fuse = options->no_fuse,
                       .dump = choose_dump(arena, options->dump),
                       .tuner = {.choose = choose_as_tuned,
                                 .user = &recipe->answers,
                                 .widths = &recipe->tile_widths,
                                 .arena = arena}};
}

static bool decide_region(void *user, uint64_t key, bool is_faster)
{
    static const uint32_t CODES[] = {CODE_GENERATED, CODE_BACKEND, CODE_GENERATED};
    const Tuner *tuner = user;
    return tuner->choose(tuner->user, key, CODES + is_faster, 2) == CODE_BACKEND;
}

void recipe_add_backends(Recipe *recipe, Arena *arena, const fusecl_session_options *options,
                         fusecl_backend_context context)
{
    context.schedule = family_name(recipe->target.family);
    for (size_t i = 0; i < options->backend_count; i++) {
        Backend *backend = backend_create(arena, options->backends ? options->backends[i] : NULL, context);
        backend->decide = decide_region;
        backend->decider = &recipe->tuner;
        PUSH(arena, recipe->backends, backend);
    }
}

static void dump_pass(void *name, Compilation *c)
{
    if (strcmp(name, "all") != 0 && strcmp(name, c->pass->name) != 0)
        return;
    Text text = {.arena = arena_child(c->ir->arena)};
    compilation_print(&text, c);
    if (text.length)
        host_log(&text.arena->host, FUSECL_LOG_DEBUG, arena_printf(text.arena, "-- %s", c->pass->name));
    for (char *line = text.chars, *end; line && (end = strchr(line, '\n')); line = end + 1) {
        *end = '\0';
        host_log(&text.arena->host, FUSECL_LOG_DEBUG, line);
    }
    arena_free(text.arena);
}

Plan *recipe_compile(const Recipe *recipe, Ir *ir)
{
    Observer dumper = {dump_pass, (void *)recipe->dump};
    return compile_graph(ir, &recipe->target, &recipe->tuner, recipe->dump ? &dumper : NULL);
}

const char *recipe_retreat(Recipe *recipe, int allowed_group)
{
    if (allowed_group && allowed_group < recipe->target.max_group_size) {
        recipe->target.max_group_size = allowed_group;
        return "the driver allows a kernel smaller work-groups than it needs, so the model may run slower";
    }
    Fallback *fallback = &recipe->fallback;
    if (!fallback->level)
        *fallback = (Fallback){recipe->no_fuse, recipe->target, recipe->no_fuse};
    switch (++fallback->level) {
    case 1:
        recipe->no_fuse = true;
        return "the driver could not compile a kernel, so the model runs unfused, and slower";
    case 2:
        recipe->target.family = FAMILY_CPU;
        recipe->target.vector_width = 1;
        return "the driver could not compile an unfused kernel, so the model runs on scalar ones, and much "
               "slower";
    default:
        recipe->target = fallback->target;
        recipe->no_fuse = fallback->no_fuse;
        fallback->level = 0;
        return NULL;
    }
}
