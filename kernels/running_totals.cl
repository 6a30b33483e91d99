/* The running totals of one block of a row. `earlier` has the running total at the end of each of the row's
 * blocks but the last. */
kernel void NAME(global const T *values, global const T *earlier, global T *totals, int items, int length,
                 int blocks)
{
    if (get_global_id(0) >= items)
        return;
    int item = get_global_id(0), row = item / blocks, block = item % blocks;
    int first = row * length + block * BLOCK, end = min(first + BLOCK, (row + 1) * length);
    T before = block ? earlier[item - row - 1] : 0, total = values[first];
    for (int i = first; i < end; i++) {
        total = i > first ? COMBINE(total, values[i]) : total;
        totals[i] = block ? COMBINE(before, total) : total;
    }
}
