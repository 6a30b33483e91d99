/* How a session's plans are made: for which target, with which backends, and with what tuning has found. */
#ifndef FUSECL_ENGINE_RECIPE_H
#define FUSECL_ENGINE_RECIPE_H

#include "engine/compile.h"
#include "partition/partition.h"
#include "runtime/answers.h"

/* The candidates for who runs a region. No schedule has these codes. */
enum { CODE_GENERATED = INT32_MAX - 1, CODE_BACKEND };

/* How far a recipe has backed away from kernels that the driver could not build, and from what. */
typedef struct Fallback {
    int level;
    Target target;
    bool no_fuse;
} Fallback;

typedef struct Recipe {
    Target target;
    bool no_fuse;
    Backends backends;
    Tuner tuner; /* follows `answers`, unless a search is under way */
    Answers answers;
    Table tile_widths; /* see Tuner */
    Fallback fallback;
    const char *dump; /* NULL, or the passes whose results are logged */
} Recipe;

/* Applies the options to a device's target. The recipe lives in `arena`, and must not move. */
void recipe_init(Recipe *recipe, Arena *arena, Target target, const fusecl_session_options *options);
/* `context` lacks only its schedule and its user. */
void recipe_add_backends(Recipe *recipe, Arena *arena, const fusecl_session_options *options,
                         fusecl_backend_context context);

Plan *recipe_compile(const Recipe *recipe, Ir *ir);

/* Changes to plainer kernels, after one that the driver could not build, or built only for work-groups of
 * `allowed_group`, unless that is 0. Returns a warning that says so. If none are plainer, it goes back to the
 * first and returns NULL. */
const char *recipe_retreat(Recipe *recipe, int allowed_group);

#endif
