/* A schedule says how a group's loops run, and changes nothing that they compute. It is a short list of
 * choices over named axes, such as this one for a 1 x 1 convolution on a CPU:
 *
 *     merge(x3 x4) vectorise(x2, 8) unroll(x2, 2) unroll(x3, 6) order(x3 x2) pack group(1) bind(x3, 4)
 *
 * With no choices, one work-item runs a plain loop for each axis. src/schedule proposes schedules, and
 * codegen/nest.c applies them. */
#ifndef FUSECL_IR_SCHEDULE_H
#define FUSECL_IR_SCHEDULE_H

#include "ir/prim.h"

/* Axis i of a group's frame is named xi. */
enum {
    AXIS_SUM = MAX_RANK,     /* AXIS_SUM + i, named ki, is the i-th that its contraction sums over */
    AXIS_ROW = 2 * MAX_RANK, /* r stands for the axis of each of its reductions */
    AXIS_OUTER,              /* AXIS_OUTER + i, named xi', is the outer loop of xi once that is split */
    AXIS_COUNT = AXIS_OUTER + MAX_RANK,
    ANY_AXIS = -1,
};

typedef struct Axes {
    int count;
    uint8_t at[AXIS_COUNT];
} Axes;

typedef enum ChoiceKind {
    /* Loops */
    CHOICE_MERGE,     /* the axes are one loop, which has the name of the first */
    CHOICE_VECTORISE, /* `amount` neighbouring positions are the lanes of a vector */
    CHOICE_UNROLL, /* a turn takes `amount` neighbouring positions, or vectors, each in its own registers */
    CHOICE_SPREAD, /* likewise, but they lie apart, so that neighbouring turns have neighbouring positions */
    CHOICE_FIT,    /* the launch runs only where this loop has a position for each of its copies */
    CHOICE_SPLIT,  /* the loop has `amount` turns, within an outer one */
    CHOICE_ORDER,  /* these loops are the innermost, in this order */
    CHOICE_SLIDE,  /* this sum is unrolled whole. It is a window, which moves `amount` taps between copies. */
    CHOICE_ROLL,   /* the driver's compiler must not unroll these loops */

    /* Work-items */
    CHOICE_BIND,       /* a work-item takes `amount` turns of this loop, and one of each loop outside it */
    CHOICE_GROUP,      /* a work-group has `amount` work-items */
    CHOICE_SHARE,      /* a team of `amount` work-items shares this sum */
    CHOICE_SUB_GROUPS, /* that team is the whole work-group, and each of its sub-groups adds up its own parts
                        */
    /* `amount` work-items, which have neighbouring turns of this loop, pool their scores in attention, or
     * else stage their first operand together. */
    CHOICE_CREW,
    CHOICE_EXCHANGE, /* a square work-group passes its results across its diagonal before it stores them */
    CHOICE_BLOCK,    /* a work-item of a chain takes `amount` positions on this axis of its last group */

    /* A contraction's operands */
    CHOICE_PEEL, /* the innermost sum has a second copy without masks, for turns whose first operand has no
                    padding */
    /* The second has been rearranged into the order in which these vectors read it. If a sum is named, each
     * lane has `amount` of its positions side by side. */
    CHOICE_PACK,
    CHOICE_TRANSPOSE, /* it is read in runs of `amount` along this sum, which is unrolled as often */
    CHOICE_STAGE, /* a work-group copies it to local memory, for `amount` positions of this sum at a time */
    /* All of a work-group reads it at one address. A team's members then lie as far apart as they can, so
     * that the same holds for each one's neighbours. */
    CHOICE_UNIFORM,
    CHOICE_BROADCAST, /* each sub-group reads that in blocks, and its work-items hand their elements round */
    CHOICE_STEP,      /* the innermost sum reads buffers through pointers, which it steps */
    CHOICE_PREFETCH,  /* the next vectors' part of the second is fetched while these are worked on */
    CHOICE_WARM,      /* so are activations, and the lines of results. Any group may have this. */
    CHOICE_SAMPLE,    /* both are read through images; or, with an `amount` of 1, the first */
    CHOICE_HALVES,    /* one turn's products are made and added as halves */
    CHOICE_DOTS,      /* or, if they are of bytes, by one instruction */

    /* Attention */
    CHOICE_SWEEP, /* a work-item scores `amount` positions of this sum at a time */
    CHOICE_KIND_COUNT
} ChoiceKind;

enum {
    DOT_DEPTH = 4,     /* the bytes that a dot instruction takes from each operand */
    SQUARE = 4,        /* the side of what is transposed in registers */
    BLOCK_LANES = 16,  /* the work-items of a sub-group that broadcasts */
    PACKING_ROWS = 32, /* the fewest that make it worth packing an operand in each run */
};

typedef struct Choice {
    ChoiceKind kind;
    Axes axes;
    int64_t amount;
} Choice;

typedef struct Schedule {
    VEC(Choice) choices;
    uint64_t key; /* names the question that it answers, for tuning; 0 if there was none */
} Schedule;

static inline void axes_add(Axes *axes, int axis)
{
    axes->at[axes->count++] = (uint8_t)axis;
}

/* Adds a choice over one axis, or with ANY_AXIS over none. */
void schedule_add(Arena *arena, Schedule *schedule, ChoiceKind kind, int axis, int64_t amount);
void schedule_remove(Schedule *schedule, ChoiceKind kind);
Schedule schedule_copy(Arena *arena, const Schedule *schedule);
/* The first choice of this kind whose first axis is `axis`; or NULL. */
const Choice *schedule_find(const Schedule *schedule, ChoiceKind kind, int axis);
/* Its amount, or 1 if there is none. */
int64_t schedule_amount(const Schedule *schedule, ChoiceKind kind, int axis);
/* Whether all the work-items of a work-group have the same second operand. */
bool schedule_shares_operand(const Schedule *schedule);
/* Whether the work-items of a work-group need one another, or must keep in step. */
bool schedule_cooperates(const Schedule *schedule);
void schedule_print(Text *text, const Schedule *schedule);

/* How a schedule lays vectors along a contraction's results. */
typedef struct Vectors {
    int axis; /* or -1 */
    int lanes, count;
} Vectors;

Vectors schedule_vectors(const Schedule *schedule);

/* ---- Choosing among schedules ---- */

typedef struct Candidate {
    Schedule schedule;
    uint32_t code; /* tells it from the others. It may be stored, so it means the same in every release. */
    double cost;
} Candidate;

typedef VEC(Candidate) Candidates;

/* Overrides the cost models. `choose` is shown a question's key and the codes of its candidates, best first,
 * and returns one of them; anything else means the first. A step lists the keys of its schedules. */
typedef struct Tuner {
    uint32_t (*choose)(void *user, uint64_t key, const uint32_t *codes, int count);
    void *user;
    /* If there is a table, it remembers in `arena` how wide each weight's tile is. Later tiles on that weight
     * prefer the same width, so that a session's plans for other sizes share the packed weight. */
    Table *widths;
    Arena *arena;
} Tuner;

/* A copy in `arena` of the cheapest of one or more, unless the tuner knows better. `tuner` may be NULL. */
Schedule tuner_choose(const Tuner *tuner, Arena *arena, uint64_t key, Candidates candidates);

#endif
