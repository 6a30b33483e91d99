/* What the cost models know of each generation of GPU. */
#ifndef FUSECL_SCHEDULE_CORES_H
#define FUSECL_SCHEDULE_CORES_H

#include "ir/target.h"

typedef struct Habits {
    Family family;

    /* The hardware */
    int wave;       /* the work-items that run in step */
    int threads;    /* those that keep one compute unit busy */
    int registers;  /* the words that a work-item can hold without crowding out others */
    int line_bytes; /* of the cache */
    int load;       /* the cost of one, in multiply-adds, from neighbouring addresses */
    int broadcast;  /* and from an address that happens to be the same for a wave */
    bool mixes;     /* one instruction adds a product of halves to a float, so packed halves gain nothing */
    bool stages;    /* local memory is faster than that; on phones it is only a part of the cache */
    bool images;    /* the texture cache is the only first-level one */

    /* Its compiler */
    bool uniform_groups; /* a load that it knows to be the same for a work-group is made once for each wave */
    bool uniform_waves;  /* it also knows which work-items make a wave */
    bool steps;          /* it does not turn indices into stepped pointers, which are cheaper */

    /* What suits it */
    int group_size;
    int local_bytes; /* for a work-group of that size */
    int max_rows, max_vectors;
    int min_team;  /* the work-items that share a long row even when the device is full */
    int turn_work; /* the multiply-adds of vectors up to which a sum is unrolled */
} Habits;

/* Those of the target's own core, unless it has been given another family's schedule. */
const Habits *habits_of(const Target *target);

/* The size of work-group that suits the target. */
int usual_group_size(const Target *target);
/* Variant 0 is `least` itself, and each next one twice as large. Returns 0 for one that the device does not
 * allow. */
enum { GROUP_VARIANTS = 3 };
int group_variant(const Target *target, int least, int variant);

#endif
