/* One pass of a stable merge sort of each row, which `later` more passes follow. `order` has positions in the
 * row, in runs of `width` that are sorted by their keys; the first pass does not read it. Four runs become
 * one: each position finds its place among those of the other three by binary searches. Only the first
 * `limit` of a run are kept. */
kernel void NAME(global const T *keys, global const int *order, global int *merged, int items, int length,
                 int later, int limit)
{
    if (get_global_id(0) >= items)
        return;
    int passes = (33 - clz(length - 1)) / 2, width = 1 << 2 * max(passes - 1 - later, 0);
    int item = get_global_id(0), at = item % length, row = item - at;
    int rank = at & (width - 1), own = at - rank, start = at & -4 * width, place = start + rank;
    if (rank >= limit)
        return;
    int position = width > 1 ? order[item] : at;
    T key = keys[row + position];
    for (int other = start; other < min(start + 4 * width, length); other += width) {
        int low = 0, high = other == own ? 0 : min(min(width, limit), length - other);
        while (low < high) {
            int middle = (low + high) / 2;
            T rival = keys[row + (width > 1 ? order[row + other + middle] : other)];
            if (other < own ? rival <= key : rival < key)
                low = middle + 1;
            else
                high = middle;
        }
        place += low;
    }
    merged[row + place] = position;
}
