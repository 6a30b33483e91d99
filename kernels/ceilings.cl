/* As many multiply-adds as the device can do: twelve independent chains, in vectors of type V. */
kernel ATTRIBUTES void arithmetic_ceiling(global V *results, int rounds)
{
    V x = (V)(get_global_id(0) * 1e-9f), y = (V)(rounds * 1e-9f);
    V a = x + 1, b = x + 2, c = x + 3, d = x + 4, e = x + 5, f = x + 6;
    V g = y + 1, h = y + 2, i = y + 3, j = y + 4, k = y + 5, l = y + 6;
    for (int round = 0; round < rounds; round++) {
        a = a * x + y, b = b * x + y, c = c * x + y, d = d * x + y, e = e * x + y, f = f * x + y;
        g = g * x + y, h = h * x + y, i = i * x + y, j = j * x + y, k = k * x + y, l = l * x + y;
    }
    results[get_global_id(0)] = a + b + c + d + e + f + g + h + i + j + k + l;
}

/* As many bytes as its memory can move: each work-item reads a run of vectors, and writes them back. */
kernel ATTRIBUTES void memory_ceiling(global V *values, int run)
{
    global V *first = values + get_global_id(0) * run;
    for (int i = 0; i < run; i++)
        first[i] = as_V(as_U(first[i]) + 1);
}
