/* Products of quantised tensors. Lowering widens the codes and takes their zero points off, which leaves
 * nothing for a dot instruction. Here the bytes themselves are multiplied, and the rest follows the sum:
 *
 *     sum (a - p)(b - q)  =  sum a b  -  p sum b  -  q (sum a - count p)
 *
 * With constant weights, sum b is made at load; with symmetric ones, q is 0. Integers wrap, so this is exact.
 * Scales that are the same all along the sum follow it too. */
#include "passes/passes.h"

#include <math.h>

/* An operand as (bytes - zero) * scale. All span the contraction's space. */
typedef struct Codes {
    Prim *bytes;        /* NULL if it is not of that form */
    Prim *zero, *scale; /* int32 and float32; the second may be NULL */
} Codes;

static bool is_map(const Prim *node, Op op)
{
    return node->kind == PRIM_MAP && node->op == op;
}

static Prim *bytes_beneath(Prim *node)
{
    return is_map(node, OP_CAST) && type_is_byte(node->inputs[0]->type) ? node->inputs[0] : NULL;
}

/* Whether all of a zero point's values are codes of this type. A small one has been widened already. */
static bool holds_codes(const Prim *zero, Type type)
{
    while ((prim_is_view(zero) && !zero->view->guard_count) || is_map(zero, OP_CAST)) {
        zero = zero->inputs[0];
        if (zero->type == type)
            return true;
    }
    bool holds = zero->kind == PRIM_CONSTANT;
    for (int64_t i = 0, least = type_is_signed(type) ? INT8_MIN : 0; holds && i < shape_count(&zero->shape);
         i++) {
        Scalar scalar = scalar_load(zero->type, zero->data, i);
        double value = type_is_float(zero->type) ? scalar.f : (double)scalar.i;
        holds = value == floor(value) && value >= (double)least && value <= (double)(least + UINT8_MAX);
    }
    return holds;
}

static Prim *integer(Ir *ir, int64_t value)
{
    return ir_scalar(ir, FUSECL_INT32, (Scalar){.i = value});
}

/* The same numbers, in codes of the other signedness if need be. */
static Codes held_as(Ir *ir, Codes codes, Type type)
{
    if (codes.bytes->type == type)
        return codes;
    Prim *top =
        ir_scalar(ir, codes.bytes->type, scalar_of(codes.bytes->type, type_is_signed(type) ? 128 : -128));
    codes.bytes = ir_cast(ir, ir_map(ir, OP_XOR, codes.bytes, top, NULL), type);
    codes.zero = ir_map(ir, OP_ADD, codes.zero, integer(ir, type_is_signed(type) ? -128 : 128), NULL);
    return codes;
}

/* Padding stands for 0, and so its code is the zero point, which must be known. */
static Codes through_view(Ir *ir, Codes codes, const Prim *node)
{
    View view = *node->view;
    if (!codes.bytes || (view.guard_count && (view.fill.i || !prim_is_literal(codes.zero, &view.fill) ||
                                              (codes.scale && codes.scale->facts.varies))))
        return (Codes){0};
    View plain = {.index = view.index};
    codes.bytes = ir_view(ir, codes.bytes, &node->shape, &view);
    for (int i = 0; i < 2; i++) {
        Prim **part = i ? &codes.scale : &codes.zero;
        if (*part && !(*part)->facts.varies)
            *part = ir_broadcast(ir, ir_reshape(ir, ir_narrow(ir, *part, 0), &(Shape){0}), &node->shape);
        else if (*part)
            *part = ir_view(ir, *part, &node->shape, &plain);
    }
    return codes;
}

static Codes codes_of(Ir *ir, Prim *node, Type type)
{
    if (prim_is_view(node))
        return through_view(ir, codes_of(ir, node->inputs[0], type), node);
    Codes codes = {0};
    if (is_map(node, OP_MUL) && node->type == FUSECL_FLOAT32) {
        codes.scale = node->inputs[1];
        node = node->inputs[0];
    }
    Prim *zero = is_map(node, OP_SUB) ? node->inputs[1] : NULL;
    codes.bytes = bytes_beneath(zero ? node->inputs[0] : node);
    if (!codes.bytes || (zero && !holds_codes(zero, codes.bytes->type)))
        return (Codes){0};
    codes.zero = ir_broadcast(ir, zero ? ir_cast(ir, zero, FUSECL_INT32) : integer(ir, 0), &node->shape);
    return held_as(ir, codes, type);
}

/* ---- The product ---- */

static bool is_zero(const Prim *node)
{
    while (prim_is_view(node))
        node = node->inputs[0];
    bool zero = node->kind == PRIM_CONSTANT;
    for (int64_t i = 0; zero && i < shape_count(&node->shape); i++)
        zero = !scalar_load(node->type, node->data, i).i;
    return zero;
}

/* What is the same all along the sum, over the product's own axes. */
static Prim *per_result(Ir *ir, const Prim *product, Prim *part)
{
    part = ir_narrow(ir, part, part->facts.varies);
    Shape shape = {.rank = product->shape.rank};
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = part->shape.dims[axis];
    return ir_reshape(ir, part, &shape);
}

/* A weight's is a product with ones, since its bytes would not be widened at load. */
static Prim *sum_of(Ir *ir, const Prim *product, Prim *bytes)
{
    unsigned summed = ~0u << product->shape.rank;
    bytes = ir_narrow(ir, bytes, bytes->facts.varies | summed);
    if (!bytes->facts.fixed)
        return ir_reduce(ir, OP_ADD, ir_cast(ir, bytes, FUSECL_INT32), summed);
    return ir_contract_bytes(ir, bytes, ir_scalar(ir, bytes->type, (Scalar){.i = 1}),
                             bytes->shape.rank - product->shape.rank);
}

/* Dot instructions take four channels, for results that share their first operand. A float's sum must fit. */
static bool suits_dots(const Prim *node, int64_t *count)
{
    const Prim *a = node->inputs[0], *b = node->inputs[1];
    int64_t channels = 1;
    for (int axis = node->shape.rank; axis < a->shape.rank; axis++) {
        if (a->shape.dims[axis]->symbolic)
            return false;
        *count *= a->shape.dims[axis]->constant;
        channels = expr_is(a->shape.dims[axis], 1) ? channels : a->shape.dims[axis]->constant;
    }
    unsigned columns = b->facts.varies & ~a->facts.varies & ((1u << node->shape.rank) - 1);
    bool fits = node->type == FUSECL_INT32 ||
                (node->type == FUSECL_FLOAT32 && *count <= INT32_MAX / UINT8_MAX / UINT8_MAX);
    return fits && columns && channels % DOT_DEPTH == 0 && b->facts.known && !a->facts.known;
}

static Prim *multiply_bytes(Ir *ir, const Prim *node, Prim *const *inputs, Type first)
{
    int64_t count = 1;
    if (node->kind != PRIM_CONTRACT || !suits_dots(node, &count))
        return NULL;
    Codes a = codes_of(ir, inputs[0], first), b = codes_of(ir, inputs[1], FUSECL_INT8);
    if (!a.bytes || !b.bytes)
        return NULL;
    Prim *parts[] = {a.zero, b.zero, a.scale, b.scale};
    for (int i = 0; i < COUNT_OF(parts); i++) {
        if (parts[i] && parts[i]->facts.varies >> node->shape.rank)
            return NULL;
        parts[i] = parts[i] ? per_result(ir, node, parts[i]) : NULL;
    }
    Prim *p = parts[0], *q = parts[1];
    Prim *sum = ir_contract_bytes(ir, a.bytes, b.bytes, a.bytes->shape.rank - node->shape.rank);
    if (!is_zero(p))
        sum = ir_map(ir, OP_SUB, sum, ir_map(ir, OP_MUL, p, sum_of(ir, node, b.bytes), NULL), NULL);
    if (!is_zero(q)) {
        Prim *rows = ir_map(ir, OP_SUB, sum_of(ir, node, a.bytes),
                            ir_map(ir, OP_MUL, p, integer(ir, count), NULL), NULL);
        sum = ir_map(ir, OP_SUB, sum, ir_map(ir, OP_MUL, q, rows, NULL), NULL);
    }
    sum = ir_cast(ir, sum, node->type);
    for (int i = 2; i < COUNT_OF(parts); i++)
        sum = parts[i] ? ir_map(ir, OP_MUL, sum, parts[i], NULL) : sum;
    return sum;
}

static Prim *with_signed_first(Ir *ir, const Prim *node, Prim *const *inputs, const Rewrite *rewrite)
{
    (void)rewrite;
    return multiply_bytes(ir, node, inputs, FUSECL_INT8);
}

Ir *find_byte_products(const Ir *ir)
{
    return rewrite_graph(ir, with_signed_first, NULL);
}
