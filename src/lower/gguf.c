/* A block is a few bytes that hold the codes of its elements, a scale, and perhaps an offset:
 *
 *     element = scale * code + offset
 *
 * A large block is in parts, each with small integer factors of its own:
 *
 *     element = scale * factor * code - offset * the other factor
 *
 * Values here are [block, element]. */
#include "lower/gguf.h"

/* Some bits of each of a list of numbers, from a byte onwards. The first `run` numbers are in the lowest bits
 * of as many bytes, the next in the bits above those, and so on until those bytes are full. */
typedef struct Field {
    int byte, bits, run;
} Field;

/* In one field or two, less a bias. A whole byte is signed. */
typedef struct Integers {
    Field low, high;
    int bias;
} Integers;

typedef enum Scheme {
    PLAIN,
    WIDE_SCALE, /* the scale is a float32, and not a half */
    SIX_BITS,   /* the factors have a layout of their own */
    NONLINEAR,  /* the codes choose from a table */
    SIGNS,      /* the codes stand for -1 and 1 */
} Scheme;

typedef struct BlockFormat {
    int elements, bytes;
    Integers codes;
    int scale, offset; /* their bytes; an offset of 0 means that there is none */
    Scheme scheme;
    int part_size;
    Integers factors; /* those of the scale, and then those of the offset */
} BlockFormat;

static const char NAMES[] =
    "gguf:q4_0 gguf:q4_1 gguf:q5_0 gguf:q5_1 gguf:q8_0 gguf:q8_1 gguf:q2_k gguf:q3_k gguf:q4_k gguf:q5_k "
    "gguf:q6_k gguf:q8_k gguf:iq4_nl gguf:iq4_xs gguf:tq2_0 gguf:q1_0 gguf:q2_0";

/* In the order of the names. */
static const BlockFormat FORMATS[] = {
    {32, 18, .codes = {{2, 4, 16}, .bias = 8}},
    {32, 20, .codes = {.low = {4, 4, 16}}, .offset = 2},
    {32, 22, .codes = {{6, 4, 16}, {2, 1, 1}, .bias = 16}},
    {32, 24, .codes = {{8, 4, 16}, .high = {4, 1, 1}}, .offset = 2},
    {32, 34, .codes = {.low = {2, 8, 1}}},
    {32, 36, .codes = {.low = {4, 8, 1}}},
    {256, 84, .codes = {.low = {16, 2, 32}}, .scale = 80, .offset = 82, .part_size = 16,
     .factors = {.low = {0, 4, 16}}},
    {256, 110, .codes = {{32, 2, 32}, {0, 1, 32}, .bias = 4}, .scale = 108, .part_size = 16,
     .factors = {{96, 4, 8}, {104, 2, 4}, .bias = 32}},
    {256, 144, .codes = {.low = {16, 4, 32}}, .offset = 2, .scheme = SIX_BITS, .part_size = 32},
    {256, 176, .codes = {{48, 4, 32}, .high = {16, 1, 32}}, .offset = 2, .scheme = SIX_BITS, .part_size = 32},
    {256, 210, .codes = {{0, 4, 64}, {128, 2, 32}, .bias = 32}, .scale = 208, .part_size = 16,
     .factors = {.low = {192, 8, 1}}},
    {256, 292, .codes = {.low = {4, 8, 1}}, .scheme = WIDE_SCALE},
    {32, 18, .codes = {.low = {2, 4, 16}}, .scheme = NONLINEAR},
    {256, 136, .codes = {.low = {8, 4, 16}}, .scheme = NONLINEAR, .part_size = 32,
     .factors = {{4, 4, 1}, {2, 2, 1}, .bias = 32}},
    {256, 66, .codes = {{0, 2, 32}, .bias = 1}, .scale = 64},
    {128, 18, .codes = {.low = {2, 1, 1}}, .scheme = SIGNS},
    {64, 18, .codes = {{2, 2, 1}, .bias = 1}},
};

typedef struct Blocks {
    const BlockFormat *format;
    Value bytes; /* [block, byte] */
    Shape shape;
} Blocks;

static Value bits_at(Lowering *l, const Blocks *b, Expr byte, Expr first, int count)
{
    View view = {.index = {{expr_var(l->x, 0, b->shape.dims[0]), byte}}};
    Value x = cast(l, ir_view(l->ir, b->bytes, &b->shape, &view), FUSECL_INT32);
    x = ir_map(l->ir, OP_SHR, x, cast(l, iota(l, &b->shape, first), x->type), NULL);
    return both(l, x, scalar_like(l, x, (1 << count) - 1));
}

/* Number i of the list. */
static Value field_at(Lowering *l, const Blocks *b, Field field, Expr i)
{
    Expr run = number(l, field.run), layers = number(l, 8 / field.bits), layer = expr_div(l->x, i, run);
    Expr byte = expr_add(l->x, expr_mul(l->x, expr_div(l->x, layer, layers), run), expr_mod(l->x, i, run));
    return bits_at(l, b, expr_offset(l->x, byte, field.byte),
                   expr_scale(l->x, expr_mod(l->x, layer, layers), field.bits), field.bits);
}

static Value integer_at(Lowering *l, const Blocks *b, const Integers *list, Expr i)
{
    Value x = field_at(l, b, list->low, i);
    if (list->high.bits)
        x = add(l, x, times(l, field_at(l, b, list->high, i), 1 << list->low.bits));
    return list->low.bits == 8 ? cast(l, x, FUSECL_INT8) : plus(l, x, -list->bias);
}

static Value float_at(Lowering *l, const Blocks *b, int byte, Type type)
{
    Value bits = scalar(l, FUSECL_UINT32, 0);
    for (int i = 0; i < fusecl_type_bits(type) / 8; i++)
        bits = add(l, bits, times(l, cast(l, slice(l, b->bytes, 1, byte + i, 1), bits->type), 1 << 8 * i));
    return widened(l, reinterpret(l, bits, FUSECL_UINT32, type));
}

/* Bytes 4 to 11 hold the first four factors of each list. Their spare bits top those of the last four, whose
 * lower bits share bytes 12 to 15. */
static Value six_bit_factor(Lowering *l, const Blocks *b, Expr part, int list)
{
    Expr place = expr_mod(l->x, part, number(l, 4)), byte = expr_offset(l->x, place, 4 + 4 * list);
    Value late = add(l, bits_at(l, b, expr_offset(l->x, place, 12), number(l, 4 * list), 4),
                     times(l, bits_at(l, b, byte, number(l, 6), 2), 16));
    Value is_early = is_negative(l, iota(l, &b->shape, expr_offset(l->x, part, -4)));
    return where(l, is_early, bits_at(l, b, byte, number(l, 0), 6), late);
}

/* List 0 is the scale's, and list 1 the offset's. */
static Value times_factor(Lowering *l, const Blocks *b, Value x, int list)
{
    const BlockFormat *f = b->format;
    Expr part = expr_div(l->x, expr_var(l->x, 1, b->shape.dims[1]), number(l, f->part_size));
    Value factor =
        f->scheme == SIX_BITS
            ? six_bit_factor(l, b, part, list)
            : integer_at(l, b, &f->factors, expr_offset(l->x, part, list * f->elements / f->part_size));
    return mul(l, x, cast(l, factor, x->type));
}

static Value code_values(Lowering *l, const Blocks *b)
{
    static const int8_t LEVELS[] = {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113};
    Value codes = integer_at(l, b, &b->format->codes, expr_var(l->x, 1, b->shape.dims[1]));
    if (b->format->scheme == NONLINEAR) {
        Value levels = ir_constant(l->ir, FUSECL_INT8, SHAPE(number(l, COUNT_OF(LEVELS))), LEVELS);
        codes = ir_gather(l->ir, levels, &b->shape, &(Index){{ir_gathered(l->ir, 0, dim_of(levels, 0))}},
                          &codes, 1);
    }
    return cast(l, b->format->scheme == SIGNS ? plus(l, times(l, codes, 2), -1) : codes, FUSECL_FLOAT32);
}

Value dequantise_gguf(Lowering *l, const Node *node)
{
    if (!*attr_string(l, node, "format", ""))
        invalid(l, "'format' is missing");
    const BlockFormat *f = &FORMATS[attr_choice(l, node, "format", NAMES)];
    Shape shape = shape_from(l, required_extents(l, node, "shape", -1));
    if (!shape.rank || size_fix(shape.dims[shape.rank - 1]) % f->elements)
        invalid(l, "the last entry of 'shape' must be a multiple of %d", f->elements);
    Value x = ranked_input(l, node, 0, 1, 1);
    if (x->type != FUSECL_UINT8)
        invalid(l, "the input is %s, but must be uint8", describe(l, x));
    Expr count = number(l, shape_fix_count(&shape) / f->elements);
    check_size(l, x, 0, saturating_mul(size_fix(count), f->bytes), "the input");
    Blocks b = {f, reshape(l, x, SHAPE(count, number(l, f->bytes))), *SHAPE(count, number(l, f->elements))};

    Value scale = float_at(l, &b, f->scale, f->scheme == WIDE_SCALE ? FUSECL_FLOAT32 : FUSECL_FLOAT16);
    Value y = mul(l, f->part_size ? times_factor(l, &b, scale, 0) : scale, code_values(l, &b));
    if (f->offset) {
        Value offset = float_at(l, &b, f->offset, FUSECL_FLOAT16);
        y = f->part_size ? sub(l, y, times_factor(l, &b, offset, 1)) : add(l, y, offset);
    }
    set_output_as(l, node, 0, reshape(l, y, &shape), attr_type(l, node, "output_dtype", FUSECL_FLOAT32));
    return NULL;
}
