/* Random graphs of maps, views, concats, gathers, reductions and contractions, with awkward shapes. Every
 * value is a small whole number, so results are exact in any order of evaluation. */
#ifndef FUSECL_TESTS_SUPPORT_RANDOM_GRAPH_H
#define FUSECL_TESTS_SUPPORT_RANDOM_GRAPH_H

#include "support/lab.h"

/* Gives the lab the graph that follows from this seed, and a schedule and limits to compile it for. */
void random_graph(Lab *lab, uint64_t seed, bool unfused);

typedef struct Seeds {
    unsigned long first, last;
} Seeds;

/* Those of FUSECL_SEEDS=FIRST-LAST, or else so many from 1. */
Seeds seeds_to_try(unsigned long sampled, unsigned long full);

#endif
