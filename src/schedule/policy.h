/* What the policies for CPUs and for GPUs have in common. */
#ifndef FUSECL_SCHEDULE_POLICY_H
#define FUSECL_SCHEDULE_POLICY_H

#include "codegen/codegen.h"
#include "codegen/nest.h"

/* Where proposals go, and what they are for. */
typedef struct Proposals {
    Arena *arena;
    const Target *target;
    Traits traits;
    Candidates candidates;
} Proposals;

/* ---- product.c: what a contraction's axes are to a tile, which has rows of vectors of sums ---- */

typedef struct Product {
    const Prim *node;
    const Shape *block;   /* the part of its results that one pass covers */
    int lane_axis, lanes; /* the axis may be -1 */
    unsigned row_axes;    /* rows run along these, flattened */
    int window_axis;      /* a summed axis whose taps share loads between rows, or -1 */
    int stride;           /* the taps from one row to the next */
    bool is_dilated;      /* rows run along a window that gives each its own taps */
    int channel_axis;     /* the summed axis of the innermost loop, or -1 */
} Product;

/* Without its rows. */
Product product_of(const Prim *node, int widest);
/* Gives it its rows, and its innermost sum. If `along_lines`, rows under a window stay within one line of the
 * image, where neighbours share their loads and only the ends can touch the padding. */
void choose_rows(Product *product, bool along_lines);
/* Whether the lanes have first operands of their own, as in a depthwise convolution. */
bool is_depthwise(const Product *product);
/* Whether its innermost sum can be made four bytes at a time. */
bool has_dots(const Product *product);
/* Of a product in blocks: the sum that chooses among the codes in a byte, or -1. */
int code_axis(const Product *product);
/* A schedule's name for a summed axis. */
int sum_axis(const Product *product, int axis);

double typical_extent(const Shape *shape, unsigned axes);
double count_taps(const Product *product);
/* The loads of the first operand that a tile makes in one turn. */
double count_pixels(const Product *product, int rows, int vectors);
/* Along the lanes, and along all the other axes of the block. */
double count_lane_tiles(const Product *product, int vectors);
double count_row_tiles(const Product *product, int rows);
/* The tensor beneath an operand's views. */
const Prim *source_of(const Prim *operand);

/* The first choices of any tile. `how` unrolls or spreads its rows. */
Schedule tile_schedule(Arena *arena, const Product *product, int rows, int vectors, ChoiceKind how);
/* Puts the loop over vectors outside the loops that share them, or innermost. If it is split, its outer part
 * goes outside. */
void order_tiles(Arena *arena, Schedule *schedule, const Product *product, bool lanes_outside);

/* ---- pointwise.c ---- */

/* A way to run the loops of a group without a contraction, before they are divided among work-items. */
typedef struct Loops {
    Candidate candidate;
    Estimate estimate;
} Loops;

typedef VEC(Loops) LoopsList;

LoopsList propose_loops(const Generator *generator, Arena *arena, const Launch *launch, const Group *group);

/* ---- attention.c ---- */

bool can_attend(const Target *target);
/* Whole schedules for a block of a PRIM_ATTEND: one at least. Returns the key of the question. */
uint64_t propose_sweeps(Proposals *proposals, const Prim *node, const Shape *block);

/* ---- cpu.c, gpu.c, gpu_tiles.c, transpose.c ---- */

typedef struct Policy {
    Traits (*traits)(const Target *target);
    /* Every tile that fits the registers. There is at least one. */
    void (*propose_tiles)(Proposals *p, Product product);
    /* Each way to divide the loops among work-items, the likeliest first. `nest` is what they make. */
    void (*propose_items)(Proposals *p, const Launch *launch, const Nest *nest, const Loops *loops);
    /* May be NULL. Whole schedules beside those, for a group without a contraction that has a launch to
     * itself. */
    void (*propose_transposes)(Proposals *p, Exprs *x, const Group *group);
} Policy;

extern const Policy CPU_POLICY, GPU_POLICY;

void propose_gpu_tiles(Proposals *proposals, Product product);
void propose_transposes(Proposals *p, Exprs *x, const Group *group);

/* Adds a copy of the candidate for the caller to complete. `variant` tells it from the other copies, and all
 * but variant 0 are left for tuning to try. */
static inline Schedule *propose_variant(Proposals *p, const Candidate *base, unsigned variant)
{
    PUSH(p->arena, p->candidates,
         (Candidate){schedule_copy(p->arena, &base->schedule), base->code | variant << 16,
                     base->cost * (variant ? 1.2 : 1)});
    return &p->candidates.at[p->candidates.count - 1].schedule;
}

#endif
