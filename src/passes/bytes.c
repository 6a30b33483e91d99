/* Products of quantised tensors. Lowering widens the codes and takes their zero points off, which leaves
 * nothing for a dot instruction. Here the bytes themselves are multiplied, and the rest follows the sum:
 *
 *     sum (a - p)(b - q)  =  sum a b  -  p sum b  -  q (sum a - count p)
 *
 * With constant weights, sum b is made at load; with symmetric ones, q is 0. Integers wrap, so this is exact.
 * Scales that are the same all along the sum follow it too, and those of blocks follow each block's. */
#include "base/arith.h"
#include "passes/passes.h"

#include <float.h>
#include <math.h>

/* An operand as (bytes - zero) * scale. All span the contraction's space. */
typedef struct Codes {
    Prim *bytes;        /* NULL if it is not of that form */
    Prim *zero, *scale; /* int32 and float32; the second may be NULL */
    int greatest;       /* of the bytes' magnitudes */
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

typedef struct Range {
    int64_t least, most;
} Range;

static Range range_of_constant(const Prim *node)
{
    const uint8_t *bytes = node->data;
    uint8_t flip = type_is_signed(node->type) ? 0x80 : 0, least = UINT8_MAX, most = 0;
    for (int64_t i = 0, count = shape_count(&node->shape); i < count; i++) {
        uint8_t byte = bytes[i] ^ flip;
        least = byte < least ? byte : least;
        most = byte > most ? byte : most;
    }
    return (Range){least - flip, most - flip};
}

/* A weight is read only if `thorough`. */
static Range range_of(const Prim *bytes, bool thorough)
{
    while (prim_is_view(bytes) && !bytes->view->guard_count)
        bytes = bytes->inputs[0];
    Scalar mask;
    if (is_map(bytes, OP_AND) && prim_is_literal(bytes->inputs[1], &mask) && mask.i >= 0)
        return (Range){0, mask.i};
    if (bytes->kind == PRIM_CONSTANT && thorough)
        return range_of_constant(bytes);
    return type_is_signed(bytes->type) ? (Range){INT8_MIN, INT8_MAX} : (Range){0, UINT8_MAX};
}

/* The same numbers, in codes of this type. Codes that do not fit it are moved, and so are signed ones that
 * can then do with seven bits. */
static Codes held_as(Ir *ir, Codes codes, Type type, Dots dots)
{
    enum { NARROW = 64 };
    Range range = range_of(codes.bytes, dots == DOTS_PAIRS && type_is_signed(type));
    int64_t shift = 0;
    if (!type_is_signed(type))
        shift = range.least < 0 ? -INT8_MIN : 0;
    else if (range.most - range.least <= (int64_t)2 * NARROW)
        shift = max64(-NARROW - range.least, 0) - max64(range.most - NARROW, 0);
    else if (range.most > INT8_MAX)
        shift = INT8_MIN;
    if (shift) {
        Type own = codes.bytes->type;
        codes.bytes = ir_map(ir, OP_ADD, codes.bytes, ir_cast(ir, integer(ir, shift), own), NULL);
        codes.zero = ir_map(ir, OP_ADD, codes.zero, integer(ir, shift), NULL);
    }
    codes.greatest = (int)max64(-range.least - shift, range.most + shift);
    codes.bytes = ir_cast(ir, codes.bytes, type);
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

/* The cast goes beneath the views, and takes the place of one that widens bytes. */
static Prim *converted(Ir *ir, Prim *node, Type type)
{
    if (prim_is_view(node) && !node->view->fill.i)
        return ir_view(ir, converted(ir, node->inputs[0], type), &node->shape, node->view);
    return ir_cast(ir, bytes_beneath(node) ? bytes_beneath(node) : node, type);
}

/* With a `type` of 0, they stay as they are. */
static Codes codes_of(Ir *ir, Prim *node, Type type, Dots dots)
{
    if (prim_is_view(node))
        return through_view(ir, codes_of(ir, node->inputs[0], type, dots), node);
    Codes codes = {0};
    if (is_map(node, OP_MUL) && node->type == FUSECL_FLOAT32) {
        codes.scale = node->inputs[1];
        node = node->inputs[0];
    }
    Prim *zero = is_map(node, OP_SUB) ? node->inputs[1] : NULL;
    codes.bytes = bytes_beneath(zero ? node->inputs[0] : node);
    if (!codes.bytes || (zero && !holds_codes(zero, codes.bytes->type)))
        return (Codes){0};
    codes.zero = ir_broadcast(ir, zero ? converted(ir, zero, FUSECL_INT32) : integer(ir, 0), &node->shape);
    return type ? held_as(ir, codes, type, dots) : codes;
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
    Prim *ones = ir_scalar(ir, bytes->type, (Scalar){.i = 1});
    return ir_contract_bytes(ir, (Prim *[]){bytes, ones}, 2, bytes->shape.rank - product->shape.rank, 1);
}

/* The positions of the sum; or 0 if that has a free axis. */
static int64_t count_terms(const Prim *node, int first_axis)
{
    const Shape *space = &node->inputs[FIRST]->shape;
    int64_t count = 1;
    for (int axis = first_axis; axis < space->rank; axis++)
        count *= space->dims[axis]->symbolic ? 0 : space->dims[axis]->constant;
    return count;
}

/* Dot instructions take four channels, for results that share their first operand. */
static bool suits_dots(const Prim *node)
{
    const Prim *a = node->inputs[FIRST], *b = node->inputs[SECOND];
    int channels = a->shape.rank - 1;
    while (channels > node->shape.rank && expr_is(a->shape.dims[channels], 1))
        channels--;
    unsigned columns = b->facts.varies & ~a->facts.varies & ((1u << node->shape.rank) - 1);
    return columns && channels >= node->shape.rank && count_terms(node, channels) % DOT_DEPTH == 0 &&
           b->facts.known && !a->facts.known;
}

static bool fits(int64_t terms, int bits)
{
    return terms && terms <= ((int64_t)1 << bits) / UINT8_MAX / UINT8_MAX;
}

static unsigned axes_of_parameters(Codes codes)
{
    return codes.zero->facts.varies | (codes.scale ? codes.scale->facts.varies : 0);
}

static Prim *multiply_bytes(Ir *ir, const Prim *node, Codes a, Codes b)
{
    Prim *parts[] = {a.zero, b.zero, a.scale, b.scale};
    for (int i = 0; i < COUNT_OF(parts); i++)
        parts[i] = parts[i] ? per_result(ir, node, parts[i]) : NULL;
    Prim *p = parts[0], *q = parts[1];
    Prim *sum = ir_contract_bytes(ir, (Prim *[]){a.bytes, b.bytes}, 2, a.bytes->shape.rank - node->shape.rank,
                                  b.greatest);
    if (!is_zero(p))
        sum = ir_map(ir, OP_SUB, sum, ir_map(ir, OP_MUL, p, sum_of(ir, node, b.bytes), NULL), NULL);
    if (!is_zero(q)) {
        Prim *count = integer(ir, count_terms(node, node->shape.rank));
        Prim *rows = ir_map(ir, OP_SUB, sum_of(ir, node, a.bytes), ir_map(ir, OP_MUL, p, count, NULL), NULL);
        sum = ir_map(ir, OP_SUB, sum, ir_map(ir, OP_MUL, q, rows, NULL), NULL);
    }
    sum = ir_cast(ir, sum, node->type);
    for (int i = 2; i < COUNT_OF(parts); i++)
        sum = parts[i] ? ir_map(ir, OP_MUL, sum, parts[i], NULL) : sum;
    return sum;
}

/* Both operands have scales for each position on the first summed axis, and the first has no zero point. */
static Prim *multiply_blocks(Ir *ir, const Prim *node, Codes a, Codes b)
{
    unsigned within = ~1u << node->shape.rank, of_a = axes_of_parameters(a), of_b = axes_of_parameters(b);
    int64_t size = count_terms(node, node->shape.rank + 1);
    if (!a.scale || !b.scale || !is_zero(a.zero) || (of_a | of_b) & within || size == 1 || !fits(size, 31) ||
        of_a & ~a.bytes->facts.varies || of_b & ~b.bytes->facts.varies)
        return NULL;
    Prim *rows = ir_narrow(ir, a.bytes, a.bytes->facts.varies | within);
    Prim *sums = ir_reduce(ir, OP_ADD, ir_cast(ir, rows, FUSECL_INT32), within);
    sums = ir_view(ir, sums, &rows->shape, &(View){.index = ir_coordinates(ir->exprs, &sums->shape)});
    return ir_contract_bytes(ir, (Prim *[]){a.bytes, b.bytes, a.scale, b.scale, sums, b.zero}, MAX_FACTORS,
                             a.bytes->shape.rank - node->shape.rank, b.greatest);
}

/* A float holds a short sum of such integers exactly, and every device multiplies floats faster. */
static Prim *multiply_floats(Ir *ir, const Prim *node, Prim *const *inputs)
{
    Prim *sum = ir_contract(ir, converted(ir, inputs[FIRST], FUSECL_FLOAT32),
                            converted(ir, inputs[SECOND], FUSECL_FLOAT32),
                            inputs[FIRST]->shape.rank - node->shape.rank);
    return ir_cast(ir, sum, node->type);
}

typedef struct Means {
    Dots dots;
    bool has_exact_floats;
} Means;

static Prim *multiply(Ir *ir, const Prim *node, Prim *const *inputs, const Rewrite *rewrite)
{
    if (node->kind != PRIM_CONTRACT || (node->type != FUSECL_INT32 && node->type != FUSECL_FLOAT32))
        return NULL;
    const Means *means = rewrite->context;
    Dots dots = means->dots;
    Codes a = codes_of(ir, inputs[FIRST], 0, dots), b = codes_of(ir, inputs[SECOND], 0, dots);
    int64_t terms = count_terms(node, node->shape.rank);
    if (!a.bytes || !b.bytes || !terms)
        return NULL;
    bool in_blocks = (axes_of_parameters(a) | axes_of_parameters(b)) >> node->shape.rank;
    if (!dots || !suits_dots(node))
        return node->type == FUSECL_INT32 && fits(terms, FLT_MANT_DIG) && means->has_exact_floats
                   ? multiply_floats(ir, node, inputs)
                   : NULL;
    if (!in_blocks && node->type == FUSECL_FLOAT32 && !fits(terms, 31))
        return NULL;
    /* A CPU needs one unsigned operand. Codes of a few bits are that already, and so are most activations. */
    Type mixed = dots_take_vectors(dots) ? FUSECL_UINT8 : FUSECL_INT8;
    a = codes_of(ir, inputs[FIRST], in_blocks ? FUSECL_INT8 : mixed, dots);
    b = codes_of(ir, inputs[SECOND], in_blocks ? mixed : FUSECL_INT8, dots);
    return (in_blocks ? multiply_blocks : multiply_bytes)(ir, node, a, b);
}

Ir *find_byte_products(const Ir *ir, Dots dots, bool half_precision)
{
    return rewrite_graph(ir, multiply, NULL, &(Means){dots, !half_precision});
}
