/* For each bound, how many of the sorted values are less. */
kernel void NAME(global const T *sorted, global const T *bounds, global int *counts, int items, int length)
{
    if (get_global_id(0) >= items)
        return;
    int item = get_global_id(0), low = 0, high = length;
    while (low < high) {
        int middle = (low + high) / 2;
        if (sorted[middle] < bounds[item])
            low = middle + 1;
        else
            high = middle;
    }
    counts[item] = low;
}
