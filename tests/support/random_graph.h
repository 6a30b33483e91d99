/* Random graphs of maps, views, concats, gathers, reductions and contractions, with awkward shapes. Every
 * value is a small whole number, so results are exact in any order of evaluation. */
#ifndef FUSECL_TESTS_SUPPORT_RANDOM_GRAPH_H
#define FUSECL_TESTS_SUPPORT_RANDOM_GRAPH_H

#include "support/lab.h"

/* Gives the lab the graph that follows from this seed, and a schedule and limits to compile it for. */
void random_graph(Lab *lab, uint64_t seed, bool unfused);

/* Checks the plan for such a graph at its own sizes, and at some others that pass its guards. Returns how
 * many those were. */
int check_at_random_sizes(Lab *lab, const Plan *plan);

typedef struct Seeds {
    unsigned long first, last;
} Seeds;

/* Those of FUSECL_SEEDS=FIRST-LAST, or else so many from 1. */
Seeds seeds_to_try(unsigned long sampled, unsigned long full);

#endif
