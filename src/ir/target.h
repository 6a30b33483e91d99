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
    int max_arguments;
    int64_t max_allocation, alignment, local_bytes; /* in bytes */
    bool has_float64, has_int64;
} Target;

/* How every kernel is laid over the device. */
typedef struct Schedule {
    int lanes;         /* the widest vector */
    int group_size;    /* work-items in a work-group */
    int64_t item_work; /* a work-item loops until it has about this many instructions to run */
    int64_t min_items; /* unless that would leave fewer work-items than this */
    int cores;
    int64_t cache_bytes; /* the local memory that a chain may use; with none, there are no chains */
    bool winograd;
    bool prefetch;       /* fetch the next tile's weights while working on this one's */
    bool direct_access;  /* move vectors through pointers, not by vloadN and vstoreN */
    bool wide_registers; /* ask the compiler not to split vectors */
} Schedule;

/* How one contraction is tiled. A work-item accumulates `rows` x `vectors` vectors of `lanes` results. */
typedef struct Tile {
    int lane_axis, lanes, vectors;
    unsigned row_axes; /* rows run along these axes, flattened */
    int rows;
    int unrolled_axis;  /* a summed axis whose taps share loads between rows, or -1 */
    int channel_axis;   /* the summed axis of the innermost loop, or -1 */
    bool lanes_outside; /* the loop over lane tiles is outside the loop over row tiles */
    bool packed;        /* the second operand has been rearranged for this tile */
    uint64_t key;       /* names the choice, for tuning */
} Tile;

#endif
