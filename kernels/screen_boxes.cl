/* The first half of a round of suppression: see suppress_boxes.cl. What the earlier rounds kept is cut into
 * pieces of PIECE boxes, and a work-item tests one of this round's candidates against one piece. */
kernel void NAME(global const float *boxes, global const int *order, global const float *threshold,
                 global const int *before, global int *covered, int items, int classes, int length, int limit,
                 int start, int block, int pieces)
{
    if (get_global_id(0) >= items)
        return;
    int item = get_global_id(0), row = item / pieces / block, image = row / classes * length;
    int box = order[row * length + start + item / pieces % block], first = item % pieces * PIECE;
    before += row * limit;
    bool found = box < 0;
    for (int k = first; !found && k < min(first + PIECE, limit) && before[k] >= 0; k++)
        found = covers(vload4(image + box, boxes), vload4(image + before[k], boxes), *threshold);
    covered[item] = found;
}
