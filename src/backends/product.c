#include "product.h"

#include <CL/cl_half.h>
#include <math.h>
#include <string.h>

typedef union Number {
    cl_half half;
    float single;
    double twice;
} Number;

static double number_load(const fusecl_value *scalar)
{
    Number number;
    memcpy(&number, scalar->data, (size_t)fusecl_type_bits(scalar->type) / 8);
    if (scalar->type == FUSECL_FLOAT16)
        return cl_half_to_float(number.half);
    return scalar->type == FUSECL_FLOAT32 ? number.single : number.twice;
}

static Number number_of(fusecl_type type, double value)
{
    if (type == FUSECL_FLOAT16)
        return (Number){.half = cl_half_from_double(value, CL_HALF_RTE)};
    return type == FUSECL_FLOAT32 ? (Number){.single = (float)value} : (Number){.twice = value};
}

static bool flag_of(const fusecl_node *node, const char *name)
{
    const fusecl_attribute *attribute = fusecl_node_attribute(node, name);
    return attribute && attribute->ints && attribute->count && attribute->ints[0];
}

static double factor_of(const fusecl_node *node, const char *name)
{
    const fusecl_attribute *attribute = fusecl_node_attribute(node, name);
    return attribute && attribute->floats && attribute->count ? attribute->floats[0] : 1;
}

static bool swaps_last_axes(const fusecl_value *turned)
{
    const fusecl_attribute *perm = fusecl_node_attribute(turned->producer, "perm");
    int rank = turned->rank;
    if (rank < 2 || !perm || !perm->ints || perm->count != (size_t)rank)
        return rank == 2 && !perm;
    for (int axis = 0; axis < rank - 2; axis++)
        if (perm->ints[axis] != axis)
            return false;
    return perm->ints[rank - 2] == rank - 1 && perm->ints[rank - 1] == rank - 2;
}

/* A vector is a row on the left, and a column on the right. */
static bool read_operand(Operand *operand, const fusecl_value *value, const fusecl_value *turned, bool flag,
                         bool is_left)
{
    if (value->rank < 1 || (turned && !swaps_last_axes(turned)))
        return false;
    size_t last = (size_t)value->dims[value->rank - 1];
    if (value->rank == 1) {
        *operand = (Operand){.value = value, .rows = is_left ? 1 : last, .columns = is_left ? last : 1};
        return true;
    }
    size_t before = (size_t)value->dims[value->rank - 2];
    bool transposed = (turned != NULL) != flag;
    *operand =
        (Operand){value, transposed, transposed ? last : before, transposed ? before : last, value->rank - 2};
    return true;
}

/* A factor must be one number, and must not add axes to what it scales. */
static bool absorb(Product *product, const fusecl_value *factor, const fusecl_value *scaled, bool divides)
{
    if (!factor)
        return true;
    if (factor->count != 1 || factor->rank > scaled->rank || factor->type != scaled->type)
        return false;
    product->alpha = divides ? product->alpha / number_load(factor) : product->alpha * number_load(factor);

    /* Factors that are harmless one at a time may leave the type's range together. */
    Number rounded = number_of(factor->type, product->alpha);
    double error = number_load(&(fusecl_value){.type = factor->type, .data = &rounded}) / product->alpha - 1;
    return fabs(error) <= (factor->type == FUSECL_FLOAT16 ? 0x1p-11 : 0x1p-24);
}

static bool absorb_factors(const fusecl_node *composite, Product *product)
{
    const fusecl_value *factor = fusecl_node_capture(composite, "factor");
    const fusecl_value *divisor = fusecl_node_capture(composite, "divisor");
    return !(product->bias && (factor || divisor)) &&
           absorb(product, fusecl_node_capture(composite, "a_factor"), product->a.value, false) &&
           absorb(product, fusecl_node_capture(composite, "b_factor"), product->b.value, false) &&
           absorb(product, factor, product->result, false) && absorb(product, divisor, product->result, true);
}

static void count_pairs(Product *product)
{
    const Operand *a = &product->a, *b = &product->b;
    product->m = a->rows;
    product->k = a->columns;
    product->n = b->columns;
    product->count = product->result->count / (product->m * product->n);
    /* Matrices that all meet the same one are the rows of a single, taller matrix. */
    if (!a->transposed && b->value->count == b->rows * b->columns) {
        product->m *= product->count;
        product->count = 1;
    }
}

bool product_read(const fusecl_node *composite, Product *product)
{
    const fusecl_value *result = fusecl_node_capture(composite, "product");
    const fusecl_value *a = fusecl_node_capture(composite, "a"), *b = fusecl_node_capture(composite, "b");
    const fusecl_node *node = result->producer;
    bool is_gemm = !strcmp(node->op, "Gemm");
    *product = (Product){
        .alpha = is_gemm ? factor_of(node, "alpha") : 1, .beta = factor_of(node, "beta"), .result = result};
    product->bias = node->input_count > 2 && product->beta != 0 ? node->inputs[2] : NULL;

    bool is_float = a->type == FUSECL_FLOAT16 || a->type == FUSECL_FLOAT32 || a->type == FUSECL_FLOAT64;
    if (!is_float || !a->count || !b->count ||
        !read_operand(&product->a, a, fusecl_node_capture(composite, "a_turned"),
                      is_gemm && flag_of(node, "transA"), true) ||
        !read_operand(&product->b, b, fusecl_node_capture(composite, "b_turned"),
                      is_gemm && flag_of(node, "transB"), false))
        return false;
    count_pairs(product);
    return absorb_factors(composite, product);
}

size_t product_offset(const Product *product, const Operand *operand, size_t index)
{
    int rank = product->a.batch_rank > product->b.batch_rank ? product->a.batch_rank : product->b.batch_rank;
    size_t offset = 0, stride = operand->rows * operand->columns;
    for (int back = 1; back <= operand->batch_rank; back++) {
        size_t extent = (size_t)product->result->dims[rank - back];
        size_t own = (size_t)operand->value->dims[operand->batch_rank - back];
        offset += index % extent % own * stride;
        stride *= own;
        index /= extent;
    }
    return offset;
}

void product_store_number(const Product *product, void *array, size_t index, double value)
{
    size_t size = (size_t)fusecl_type_bits(product->result->type) / 8;
    Number number = number_of(product->result->type, value);
    memcpy((char *)array + index * size, &number, size);
}

void product_add_bias(const Product *product, fusecl_region *region)
{
    const fusecl_value *bias = product->bias;
    if (product->beta != 1) {
        Number beta = number_of(bias->type, product->beta);
        const fusecl_value *factor = fusecl_region_add_constant(region, bias->type, 0, NULL, &beta);
        bias = fusecl_region_add_node(region, "Mul", (const fusecl_value *[]){bias, factor}, 2);
    }
    fusecl_region_replace_output(
        region, 0,
        fusecl_region_add_node(region, "Add", (const fusecl_value *[]){region->outputs[0], bias}, 2));
}
