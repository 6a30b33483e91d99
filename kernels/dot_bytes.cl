/* sum + the products of two words' four signed bytes. FUNCTION stands for the extension that the device
 * lists: some compilers define the macros of extensions that their device lacks, and others lack a listed
 * one's. */
#define FUNCTION
static int dot_bytes(int a, int b, int sum)
{
#if defined(ARM_DOTS) && defined(cl_arm_integer_dot_product_accumulate_int8)
#pragma OPENCL EXTENSION cl_arm_integer_dot_product_accumulate_int8 : enable
    return arm_dot_acc(as_char4(a), as_char4(b), sum);
#else
#if defined(ARM_DOTS) && defined(cl_arm_integer_dot_product_int8)
#pragma OPENCL EXTENSION cl_arm_integer_dot_product_int8 : enable
    int product = arm_dot(as_char4(a), as_char4(b));
#elif defined(KHRONOS_DOTS) && defined(__opencl_c_integer_dot_product_input_4x8bit_packed)
    int product = dot_4x8packed_ss_int(as_uint(a), as_uint(b));
#else
    int4 products = convert_int4(as_char4(a)) * convert_int4(as_char4(b));
    int product = products.x + products.y + products.z + products.w;
#endif
    return as_int(as_uint(sum) + as_uint(product));
#endif
}
