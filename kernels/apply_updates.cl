/* A scatter, turned round: each element collects its own updates, in order, so no two work-items write one
 * place and the result is the same in every run. Row r has the updates order[starts[r]] up to, but without,
 * order[starts[r + 1]]. */
kernel void NAME(global const T *data, global const T *updates, global const int *order,
                 global const int *starts, global T *result, int items, int width)
{
    if (get_global_id(0) >= items)
        return;
    int item = get_global_id(0), row = item / width;
    T value = data[item];
    for (int i = starts[row]; i < starts[row + 1]; i++) {
        T update = updates[order[i] * width + item % width];
        value = COMBINED;
    }
    result[item] = value;
}
