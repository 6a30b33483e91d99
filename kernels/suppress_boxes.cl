/* Greedy non-maximum suppression, with a work-item for each class of each image. `order` lists the
 * candidates, best first, and ends early with -1; so does `kept`. A box is its two least coordinates and its
 * two greatest.
 */
kernel void NAME(global const float *boxes, global const int *order, global const float *threshold,
                 global int *kept, int items, int classes, int length, int limit)
{
    if (get_global_id(0) >= items)
        return;
    int item = get_global_id(0), image = item / classes * length, count = 0;
    order += item * length;
    kept += item * limit;
    for (int i = 0; i < length && order[i] >= 0 && count < limit; i++) {
        float4 a = vload4(image + order[i], boxes);
        bool covered = false;
        for (int k = 0; k < count && !covered; k++) {
            float4 b = vload4(image + kept[k], boxes);
            float2 sides = fmax(fmin(a.zw, b.zw) - fmax(a.xy, b.xy), 0.0f);
            float shared = sides.x * sides.y;
            float areas = (a.z - a.x) * (a.w - a.y) + (b.z - b.x) * (b.w - b.y);
            covered = shared > 0.0f && shared / (areas - shared) > *threshold;
        }
        if (!covered)
            kept[count++] = order[i];
    }
    while (count < limit)
        kept[count++] = -1;
}
