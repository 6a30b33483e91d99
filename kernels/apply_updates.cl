/* A scatter, turned round: each element collects its own updates, in order, so no two work-items write one
 * place and the result is the same in every run. Row r has the updates order[starts[r]] up to, but without,
 * order[starts[r + 1]]. One launch applies only those from order[first] up to order[end]. Where an update
 * REPLACES the value, only a row's last one matters. */
kernel void NAME(global const T *data, global const T *updates, global const int *order,
                 global const int *starts, global T *result, int items, int width, int first, int end)
{
    if (get_global_id(0) >= items)
        return;
    int item = get_global_id(0), row = item / width, stop = min(starts[row + 1], end);
    T value = data[item];
    for (int i = max(starts[row], REPLACES ? stop - 1 : first); i < stop; i++) {
        T update = updates[order[i] * width + item % width];
        value = COMBINE(value, update);
    }
    result[item] = value;
}
