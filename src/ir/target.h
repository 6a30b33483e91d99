/* What the compiler knows of a device, and what it makes of that: plain data, so that any
 * device's kernels can be generated anywhere. */
#ifndef FUSECL_IR_TARGET_H
#define FUSECL_IR_TARGET_H

#include <stdbool.h>
#include <stdint.h>

typedef enum Family { FAMILY_CPU, FAMILY_MALI, FAMILY_ADRENO, FAMILY_INTEL, FAMILY_AMD, FAMILY_COUNT } Family;

/* A generation of GPU. A family chooses the kind of schedule, and a core its numbers: see schedule/cores.c.
 */
typedef enum Core {
    CORE_UNKNOWN, /* it is taken for the commonest of its family */
    CORE_MIDGARD,
    CORE_BIFROST,
    CORE_VALHALL,  /* and later Malis */
    CORE_ADRENO_5, /* and earlier */
    CORE_ADRENO_6, /* and later */
    CORE_XE,       /* Intel's integrated GPUs */
    CORE_XE_HPG,   /* Arc */
    CORE_GCN,      /* and CDNA */
    CORE_RDNA,
    CORE_NVIDIA,
    CORE_APPLE,
    CORE_POWERVR,
    CORE_COUNT
} Core;

/* The instructions that multiply four bytes by four, and add the products up. */
typedef enum Dots {
    DOTS_NONE,
    /* A GPU's take a word at a time, and both operands are signed. */
    DOTS_PLAIN, /* ordinary arithmetic stands in */
    DOTS_KHRONOS,
    DOTS_ARM,
    /* x86's take a vector at a time, and one operand is unsigned. */
    DOTS_PAIRS, /* they are quicker if sums fit 16 bits */
    DOTS_VNNI,
} Dots;

static inline bool dots_take_vectors(Dots dots)
{
    return dots >= DOTS_PAIRS;
}

typedef struct Target {
    Family family;
    Core core;
    int vector_width; /* the floats in a native vector */
    int compute_units;
    int max_arguments, max_group_size;
    int64_t max_allocation, alignment, local_bytes; /* in bytes */
    int64_t max_texels;                             /* in an image over a buffer; 0 without images */
    bool has_float16, has_float64, has_int64;
    bool has_fma;            /* a multiply-add that rounds once is an instruction */
    bool is_arm64;           /* a CPU with 32 narrow vector registers, whose compiler is Clang */
    bool has_exact_division; /* the compiler can be asked to round quotients and roots correctly */
    bool has_vector_library; /* its functions of vectors are other code than those of scalars, as on a CPU */
    int sub_group_language;  /* the major version of OpenCL C in which it has sub-groups, or 0 */
    bool has_block_reads;    /* Intel's sub-groups, of a size that the kernel names */
    bool has_convoys;        /* its work-groups are threads, its compiler is Clang, and a launch is slow */
    Dots dots;
    bool half_precision; /* the user's choice: see passes/precision.c */
} Target;

/* The OpenCL C that suits a driver. */
typedef struct Dialect {
    bool fused_multiply_add, exact_division; /* see Target */
    bool contracts;                          /* a * b + c is fused, and better than the built-in functions */
    bool packed_vectors;                     /* move vectors through pointers, not by vloadN and vstoreN */
    bool unsigned_indices; /* a load's index is cheaper if the compiler knows that it is not negative */
    bool wide_registers;   /* ask the compiler not to split vectors */
    bool outlines;         /* a body compiles faster as a function that the kernel calls */
    bool vector_library;   /* its functions of vectors are other code than those of scalars */
    Dots dots;
} Dialect;

/* A GPU's watchdog ends work that it was handed a second or two ago. */
typedef struct Watchdog {
    int64_t most_work;   /* to hand over at a time, as step_work counts it; 0 if there is no watchdog */
    int64_t least_items; /* fewer would leave the device idle, and take no less time */
} Watchdog;

/* What the policy for a target (src/schedule) tells the rest of the compiler. */
typedef struct Traits {
    int lanes;           /* the widest vector */
    int registers;       /* those of a CPU's that a tile may use */
    int64_t threads;     /* the work-items that run at once */
    int64_t local_bytes; /* the local memory that a kernel may use */
    int team;            /* the work-items that share a block of a loop that is one kernel */
    int abreast;         /* 0, or how many copies of a group's body are computed in step */
    bool chains;         /* a work-item is a core, which may run a block of several groups in turn */
    bool convoys;        /* steps may share a launch, and wait for one another within it */
    bool winograd;       /* arithmetic is dearer than passes over memory, which chains keep in the cache */
    bool attends;        /* attention is one kernel, whose work-items cooperate */
    bool masks;          /* padding is selected by a vector, since the compiler would branch on a scalar */
    bool blocked;        /* activations lie in blocks of `lanes` channels */
    bool images;         /* products may read their operands through images */
    bool loads_halves;   /* a product's loop widens a half as it loads it, for nothing */
    Watchdog watchdog;
    Dialect dialect;
} Traits;

/* How many of a kernel's arguments may be images. */
enum { MAX_IMAGES = 2 };
/* The buffers that a convoy's kernel takes, after two other arguments. */
enum { CONVOY_BUFFERS = 120 };

#endif
