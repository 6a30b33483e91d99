/* What the compiler knows of a device, and the schedules that it chooses for it: plain data, so that any
 * device's kernels can be generated anywhere. */
#ifndef FUSECL_IR_TARGET_H
#define FUSECL_IR_TARGET_H

#include <stdbool.h>
#include <stdint.h>

typedef enum Family { FAMILY_CPU, FAMILY_MALI, FAMILY_ADRENO, FAMILY_INTEL, FAMILY_AMD, FAMILY_COUNT } Family;

typedef struct Target {
    Family family;
    int vector_width; /* the floats in a native vector */
    int compute_units;
    int max_arguments, max_group_size;
    int64_t max_allocation, alignment, local_bytes; /* in bytes */
    int64_t max_texels;                             /* in an image over a buffer; 0 without images */
    bool has_float16, has_float64, has_int64;
    bool has_exact_division; /* as a build option, which costs time */
    bool half_precision;     /* the user's choice: see passes/precision.c */
} Target;

/* How every kernel is laid over the device. */
typedef struct Schedule {
    int lanes;           /* the widest vector */
    int group_size;      /* work-items in a work-group */
    int64_t threads;     /* the work-items that run at once */
    int64_t local_bytes; /* the local memory that a kernel may use */

    /* CPUs, where a work-item is a core */
    int64_t item_work; /* a work-item loops until it has about this many instructions to run */
    int64_t min_items; /* unless that would leave fewer work-items than this */
    bool chains, winograd;
    bool prefetch;       /* fetch the next tile's weights while working on this one's */
    bool direct_access;  /* move vectors through pointers, not by vloadN and vstoreN */
    bool wide_registers; /* ask the compiler not to split vectors */

    /* GPUs */
    bool blocked;       /* activations lie in blocks of `lanes` channels */
    int min_team;       /* the work-items that share a long row even when the device is full */
    int64_t max_texels; /* products read operands up to this size through images */
} Schedule;

/* How many of a kernel's arguments may be images. */
enum { MAX_IMAGES = 2 };

/* How one contraction is tiled. A work-item accumulates `rows` x `vectors` vectors of `lanes` results. */
typedef struct Tile {
    int lane_axis, lanes, vectors;
    unsigned row_axes; /* rows run along these axes, flattened */
    int rows;
    int unrolled_axis; /* a summed axis whose taps share loads between rows, or -1 */
    int stride;        /* the taps from one row to the next */
    int channel_axis;  /* the summed axis of the innermost loop, or -1 */
    int depth;         /* the channels in one turn of that loop, which the first operand gives as a vector */
    int team;          /* the work-items that share that loop, and then add up their sums */
    int staged;  /* if not 0, a work-group copies the second operand to local memory, this many channels at a
                    time */
    bool spread; /* a tile's rows lie apart, so that neighbouring work-items have neighbouring rows */
    bool lanes_outside; /* the loop over lane tiles is outside the loop over row tiles */
    int lane_block;     /* or else, if not 0, all the rows pass over this many lane tiles before the next */
    bool half_products; /* one turn's products are made and added as halves */
    bool packed;        /* the second operand has been rearranged for this tile */
    uint64_t key;       /* names the choice, for tuning */
} Tile;

#endif
