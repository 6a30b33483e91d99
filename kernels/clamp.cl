/* The min or the max of x and a limit, or x if that is a NaN. x86 has an instruction for just that, but LLVM
 * does not find it in a selection whose result is stored. */
static floatN clamp_FUNCTION_floatN(floatN x, floatN limit)
{
#if BITS == 512 && defined(__AVX512F__)
    return __builtin_ia32_FUNCTIONps512(limit, x, 4);
#elif BITS == 256 && defined(__AVX__)
    return __builtin_ia32_FUNCTIONps256(limit, x);
#elif BITS == 128 && defined(__SSE__)
    return __builtin_ia32_FUNCTIONps(limit, x);
#else
#define BEYOND_min <
#define BEYOND_max >
    return limit BEYOND_FUNCTION x ? limit : x;
#endif
}
