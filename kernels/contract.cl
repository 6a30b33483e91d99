/* a * b + c, which LLVM makes one instruction on arm64. There PoCL 3.1's mad is two, and its functions stay
 * calls if it cannot name the core. */
static floatN contract_floatN(floatN a, floatN b, floatN c)
{
#pragma OPENCL FP_CONTRACT ON
    return a * b + c;
}
