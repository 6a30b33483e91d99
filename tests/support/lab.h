/* The compiler on a bench: a primitive graph with data for its inputs, run on the device and compared with
 * the evaluator. A failure in the library fails the test. */
#ifndef FUSECL_TESTS_SUPPORT_LAB_H
#define FUSECL_TESTS_SUPPORT_LAB_H

#include "engine/compile.h"
#include "support/build.h"
#include "support/test.h"

typedef struct Lab {
    Trap trap;
    fusecl_error error;
    Arena arena;
    Exprs *x;
    Ir *ir;
    Target target; /* the device's, until a test changes it */
    VEC(const void *) inputs;
    uint64_t seed;
    const Tuner *tuner; /* may be NULL */
    bool any_candidate; /* schedules are drawn from those proposed, as tuning might have them be */
    /* May be NULL. It is shown each pass's result, and each kernel, before they are verified. */
    void (*after_pass)(struct Lab *lab, Compilation *c);
    void *state;       /* the test's own */
    const char *label; /* starts each message */
} Lab;

/* Declares `lab`. The function that does so must outlast its use, and end it with lab_close. */
#define OPEN_LAB(lab)                    \
    Lab *const lab = lab_open();         \
    ON_FAILURE (&lab->trap, &lab->error) \
    fail_msg("%s%s", lab->label, lab->error.message)

/* A test whose body is given a lab. */
#define LAB_TEST(name)            \
    static void name##_in(Lab *); \
    TEST(name)                    \
    {                             \
        OPEN_LAB(lab);            \
        name##_in(lab);           \
        lab_close(lab);           \
    }                             \
    static void name##_in(Lab *lab)

Lab *lab_open(void);
void lab_close(Lab *lab);
/* For cmocka_run_group_tests, around tests that compile or run. */
int lab_open_device(void **state);
int lab_close_device(void **state);

/* A seeded number from 0 to count - 1. */
int64_t lab_random(Lab *lab, int64_t count);
/* `data` must outlive the lab. */
Prim *lab_input(Lab *lab, Type type, const Shape *shape, const void *data);
void lab_output(Lab *lab, Prim *node);
/* Replaces the graph and its inputs by those of `g`. */
void lab_lower(Lab *lab, TestGraph *g, bool no_fuse);

const Plan *lab_compile(Lab *lab);
/* The elements of each output. */
const void *const *lab_run(Lab *lab, const Plan *plan);
/* Runs the plan, and requires each element to be the evaluator's, give or take `tolerance` * (1 + its size).
 */
void lab_check(Lab *lab, const Plan *plan, double tolerance);

/* An operator graph that is freed with the lab. */
TestGraph *lab_graph(Lab *lab);
/* Lowers, compiles and checks it. */
const Plan *lab_try(Lab *lab, TestGraph *g);
/* The operators in each step of a run, as in "[Conv Relu] [Softmax]". */
const char *lab_groups(Lab *lab, const Plan *plan);
int lab_launches(const Plan *plan);

#endif
