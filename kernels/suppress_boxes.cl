/* A round of greedy non-maximum suppression. Each class of each image has a row of `order`, with its
 * candidates, best first, and -1 in place of any that is ruled out. This round has the `block` of them from
 * `start`. It adds to the row of `before` those that neither an earlier round's choice covers, which
 * screen_boxes.cl has found, nor one of its own. Rows of choices are padded with -1. The first round reads
 * neither `before` nor `covered`.
 *
 * There is a work-item for each place in the result. The one at a row's first free place does the choosing.
 */
kernel void NAME(global const float *boxes, global const int *order, global const float *threshold,
                 global const int *before, global const int *covered, global int *kept, int items,
                 int classes, int length, int limit, int start, int block, int pieces)
{
    if (get_global_id(0) >= items)
        return;
    int item = get_global_id(0), row = item / limit, place = item % limit, image = row / classes * length;
    if (start && before[item] >= 0) {
        kept[item] = before[item];
        return;
    }
    if (place >= block && (!start || before[item - block] < 0))
        kept[item] = -1; /* beyond this round's reach */
    if (place && (!start || before[item - 1] < 0))
        return;

    int count = 0, room = min(block, limit - place);
    for (int i = 0; i < block && count < room; i++) {
        int box = order[row * length + start + i];
        bool found = box < 0;
        for (int piece = 0; piece < pieces && !found; piece++)
            found = covered[(row * block + i) * pieces + piece];
        for (int k = 0; k < count && !found; k++)
            found = covers(vload4(image + box, boxes), vload4(image + kept[item + k], boxes), *threshold);
        if (!found)
            kept[item + count++] = box;
    }
    while (count < room)
        kept[item + count++] = -1;
}
