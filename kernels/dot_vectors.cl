/* Products of four unsigned and four signed bytes in each lane, which has the processor's instructions where
 * its compiler says so. A vector has BITS bits. The sums in `pairs` mean something only to add_pairs. */
#if BITS >= 128 && BITS <= (defined(__AVX512BW__) ? 512 : defined(__AVX2__) ? 256 : defined(__SSSE3__) * 128)
typedef char bytes_BITS __attribute__((vector_size(BITS / 8)));
typedef short shorts_BITS __attribute__((vector_size(BITS / 8)));

static intN dot_shorts_intN(shorts_BITS a, shorts_BITS b)
{
    return as_intN(__builtin_ia32_pmaddwdBITS(a, b));
}

static intN dot_intN(uintN a, intN b, intN sum)
{
    shorts_BITS even = __builtin_astype(a & 0x00ff00ffU, shorts_BITS),
                odd = __builtin_astype(a >> 8 & 0x00ff00ffU, shorts_BITS),
                both = __builtin_astype(b, shorts_BITS);
    intN products = dot_shorts_intN(even, both << 8 >> 8) + dot_shorts_intN(odd, both >> 8);
    return as_intN(as_uintN(sum) + as_uintN(products));
}

static intN dot_pairs_intN(uintN a, intN b, intN pairs)
{
    return as_intN(
        __builtin_astype(pairs, shorts_BITS) +
        __builtin_ia32_pmaddubswBITS(__builtin_astype(a, bytes_BITS), __builtin_astype(b, bytes_BITS)));
}

static intN add_pairs_intN(intN pairs, intN sum)
{
    shorts_BITS ones = __builtin_astype((intN)(0x00010001), shorts_BITS);
    return as_intN(as_uintN(sum) + as_uintN(dot_shorts_intN(__builtin_astype(pairs, shorts_BITS), ones)));
}
#else
static intN add_pairs_intN(intN pairs, intN sum)
{
    return as_intN(as_uintN(sum) + as_uintN(pairs));
}

static intN dot_intN(uintN a, intN b, intN sum)
{
    for (int shift = 0; shift < 32; shift += 8)
        sum = add_pairs_intN(as_intN(a >> shift & 0xffU) * (as_intN(as_uintN(b) << (24 - shift)) >> 24), sum);
    return sum;
}

static intN dot_pairs_intN(uintN a, intN b, intN pairs)
{
    return dot_intN(a, b, pairs);
}
#endif
