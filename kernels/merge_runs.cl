/* One pass of a stable merge sort of each row, which `later` more passes follow. `order` has positions in the
 * row, in runs of `width` that are sorted by their keys; the first pass does not read it. 2^bits runs become
 * one: each position finds its place among those of the others by binary searches. Only the first `limit` of
 * a run are kept. */
kernel void NAME(global const T *keys, global const int *order, global int *merged, int items, int length,
                 int bits, int later, int limit)
{
    if (get_global_id(0) >= items)
        return;
    int passes = (31 + bits - clz(length - 1)) / bits, width = 1 << bits * max(passes - 1 - later, 0);
    int item = get_global_id(0), at = item % length, row = item - at, span = width << bits;
    int rank = at & (width - 1), own = at - rank, start = at & -span, place = start + rank;
    if (rank >= limit)
        return;
    int position = width > 1 ? order[item] : at;
    T key = keys[row + position];
    for (int other = start; other < min(start + span, length); other += width) {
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
