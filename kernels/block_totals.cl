/* The total of each of the first `blocks` blocks of each row. They are all whole. */
kernel void NAME(global const T *values, global T *totals, int items, int length, int blocks)
{
    if (get_global_id(0) >= items)
        return;
    int item = get_global_id(0);
    values += item / blocks * length + item % blocks * BLOCK;
    T total = values[0];
    for (int i = 1; i < BLOCK; i++)
        total = COMBINE(total, values[i]);
    totals[item] = total;
}
