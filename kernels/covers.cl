/* Whether two boxes share more than `threshold` of their joint area. A box is its two least coordinates and
 * its two greatest. The guard is for programs that hold several kernels which use this. */
#ifndef HAS_COVERS
#define HAS_COVERS
static bool covers(float4 a, float4 b, float threshold)
{
#pragma OPENCL FP_CONTRACT OFF
    float2 sides = fmax(fmin(a.zw, b.zw) - fmax(a.xy, b.xy), 0.0f);
    float shared = sides.x * sides.y;
    float areas = (a.z - a.x) * (a.w - a.y) + (b.z - b.x) * (b.w - b.y);
    return shared > 0.0f && shared / (areas - shared) > threshold;
}
#endif
