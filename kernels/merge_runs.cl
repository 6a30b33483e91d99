/* One pass of a stable merge sort of each row. `order` has positions in the row, in runs of `width` that are
 * sorted by their keys. Each finds its place among those of the neighbouring run by a binary search. Only the
 * first `limit` of a run are kept. */
kernel void NAME(global const T *keys, global const int *order, global int *merged, int items, int length,
                 int width, int limit)
{
    if (get_global_id(0) >= items)
        return;
    int item = get_global_id(0), at = item % length, row = item - at;
    int rank = at % width, start = at - rank;
    if (rank >= limit)
        return;
    bool second = at / width % 2;
    int other = second ? start - width : start + width;
    int low = 0, high = min(min(width, limit), length - other);
    T key = keys[row + order[item]];
    while (low < high) {
        int middle = (low + high) / 2;
        T rival = keys[row + order[row + other + middle]];
        if (second ? rival <= key : rival < key)
            low = middle + 1;
        else
            high = middle;
    }
    merged[row + min(start, other) + rank + low] = order[item];
}
