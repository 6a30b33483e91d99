/* The order of values within a block.
 *
 * A core looks only some dozens of instructions ahead for one that is ready. If a long formula is written out
 * for one vector after another, it sees little but instructions that wait for each other. */
#include "base/arith.h"
#include "kernel/kernel.h"

#include <stdlib.h>

typedef struct Ranked {
    Inst *inst;
    int height; /* the most values that follow from it, one from another */
} Ranked;

static int by_height(const void *a, const void *b)
{
    const Ranked *p = a, *q = b;
    return p->height != q->height ? q->height - p->height : p->inst->serial - q->inst->serial;
}

void kernel_interleave(Kernel *k, int first)
{
    Inst **values = k->block->body.at + first;
    int count = k->block->body.count - first;
    for (int i = 0; i < count; i++)
        if (inst_is_statement(values[i]))
            return;
    if (count < 2)
        return;
    int oldest = values[0]->serial, *heights = NEW_ARRAY(k->arena, int, k->serial - oldest);
    Ranked *ranked = NEW_ARRAY(k->arena, Ranked, count);
    for (int i = count - 1; i >= 0; i--) {
        ranked[i] = (Ranked){values[i], heights[values[i]->serial - oldest]};
        for (int j = 0; j < values[i]->operand_count; j++) {
            int at = values[i]->operands[j]->serial - oldest;
            if (at >= 0)
                heights[at] = (int)max64(heights[at], ranked[i].height + 1);
        }
    }
    qsort(ranked, (size_t)count, sizeof *ranked, by_height);
    for (int i = 0; i < count; i++)
        values[i] = ranked[i].inst;
}
