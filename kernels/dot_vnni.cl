/* dot_int in one instruction. A distribution's PoCL compiles for a processor without it, and so offers no
 * built-in function, but its assembler knows every instruction. */
static intN dot_vnni_intN(uintN a, intN b, intN sum)
{
#if BITS >= 128 && defined(__AVX512VL__)
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
#else
    return dot_intN(a, b, sum);
#endif
}
