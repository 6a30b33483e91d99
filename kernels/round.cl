/* PoCL's own takes sixteen instructions, where the processor has one. */
static floatN rint_floatN(floatN x)
{
#if __clang_major__ >= 14 && (defined(__SSE4_1__) || defined(__aarch64__))
    return __builtin_elementwise_roundeven(x);
#else
    return rint(x);
#endif
}
