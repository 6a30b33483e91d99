#include "kernel/convoy.h"

#include "base/arith.h"
#include "kernels.h"

#include <inttypes.h>
#include <string.h>

/* A driver cannot be interrupted while it compiles one. */
enum { MAX_ROUTINES = 64 };

typedef struct Former {
    Arena *scratch;
    Step *convoy;
    Table members; /* the first step with each routine, by its name */
    Text definitions, cases;
    int64_t local_bytes;
} Former;

static void add_member(Former *f, Step *step)
{
    const Step *first = table_find(&f->members, hash_string(step->name), NULL, NULL);
    step->convoy = f->convoy;
    step->entry = first ? first->entry : (int)f->members.count;
    if (first)
        return;
    table_add(f->scratch, &f->members, hash_string(step->name), step);
    text_append(&f->definitions, step->source, step->routine->length);
    text_printf(&f->cases, " \\\n    case %d: %s break;", step->entry, step->routine->call);
    f->local_bytes = max64(f->local_bytes, step->routine->local_bytes);
    f->convoy->needs |= step->needs;
}

/* Convoys may share a program, so each takes back its macros. */
static void write_convoy(Former *f, Arena *arena)
{
    const char *cases = text_string(&f->cases);
    uint64_t hash = hash_mix(hash_string(cases), hash_string(text_string(&f->definitions)));
    f->convoy->name = arena_printf(arena, "convoy_%012" PRIx64, hash >> 16);
    f->convoy->source = arena_printf(
        arena, "%s#define NAME %s\n#define LOCAL_BYTES %" PRId64 "\n#define CASES%s\n%s%s",
        text_string(&f->definitions), f->convoy->name, max64(f->local_bytes, 1), cases,
        strstr(kernel_source_convoy, "*/\n") + 3, "#undef NAME\n#undef LOCAL_BYTES\n#undef CASES\n");
}

static bool has_room(const Former *f, const Step *step)
{
    return f->members.count < MAX_ROUTINES || table_find(&f->members, hash_string(step->name), NULL, NULL);
}

void plan_form_convoys(Plan *plan)
{
    Arena *scratch = arena_child(plan->arena);
    for (int s = 0; s < plan->steps.count;) {
        Former f = {scratch, NEW(plan->arena, Step), .definitions.arena = scratch, .cases.arena = scratch};
        for (; s < plan->steps.count && (!plan->steps.at[s]->routine || has_room(&f, plan->steps.at[s])); s++)
            if (plan->steps.at[s]->routine)
                add_member(&f, plan->steps.at[s]);
        if (f.members.count)
            write_convoy(&f, plan->arena);
        arena_free(scratch);
    }
}
