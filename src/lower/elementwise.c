/* Arithmetic, comparisons, logic and casts. */
#include "lower/operator.h"

#include <float.h>

static Value unary(Lowering *l, const Node *node)
{
    return ir_map(l->ir, (Op)l->row->variant, input(l, node, 0), NULL, NULL);
}

/* Before opset 7, "axis" may say with which axis of the first operand the second begins. */
static Value operand(Lowering *l, const Node *node, int k)
{
    Value x = input(l, node, k);
    if (!node_attribute(node, "axis") || !attr_int(l, node, "broadcast", 0) || shape_is_single(&x->shape))
        return x;
    Value first = input(l, node, 0);
    int axis = attr_axis(l, node, 0, rank_of(first));
    if (axis + rank_of(x) > rank_of(first))
        invalid(l, "%s does not fit %s from axis %d", describe(l, x), describe(l, first), axis);
    return insert_axes(l, x, axis_range(rank_of(x), rank_of(first) - axis));
}

/* Also serves the operators with any number of inputs. */
static Value binary(Lowering *l, const Node *node)
{
    Value result = input(l, node, 0);
    for (int k = 1; k < node->inputs.count; k++)
        result = ir_map(l->ir, (Op)l->row->variant, result, operand(l, node, k), NULL);
    return result;
}

static Value reversed(Lowering *l, const Node *node)
{
    Value a = input(l, node, 0), b = operand(l, node, 1);
    return ir_map(l->ir, (Op)l->row->variant, b, a, NULL);
}

static Value average(Lowering *l, const Node *node)
{
    Value sum = binary(l, node);
    return divide(l, sum, scalar_like(l, sum, node->inputs.count));
}

static Value inverse(Lowering *l, const Node *node)
{
    return reciprocal(l, input(l, node, 0));
}

static Value sign(Lowering *l, const Node *node)
{
    Value x = input(l, node, 0);
    Value unless_positive = where(l, is_negative(l, x), scalar_like(l, x, -1), x);
    return where(l, less(l, scalar_like(l, x, 0), x), scalar_like(l, x, 1), unless_positive);
}

/* Without `fmod`, the remainder takes the divisor's sign. */
static Value modulo(Lowering *l, const Node *node)
{
    Value a = input(l, node, 0), b = input(l, node, 1), rest = ir_map(l->ir, OP_REM, a, b, NULL);
    if (attr_int(l, node, "fmod", 0))
        return rest;
    Value zero = scalar_like(l, rest, 0), is_zero = equal(l, rest, zero);
    rest = where(l, equal(l, is_negative(l, rest), is_negative(l, b)), rest, add(l, rest, b));
    return where(l, is_zero, where(l, is_negative(l, b), scalar_like(l, rest, -0.0), zero), rest);
}

/* Exact, by squaring. An exponent past 63 overflows unless only its parity matters. */
static Value integer_power(Lowering *l, Value base, Value exponent)
{
    Value one = scalar_like(l, exponent, 1), bits = magnitude(l, exponent), result = scalar_like(l, base, 1);
    bits = minimum(l, bits, plus(l, both(l, bits, one), 62));
    for (int bit = 1; bit < 64; bit *= 2) {
        Value is_set = cast(l, both(l, bits, scalar_like(l, bits, bit)), FUSECL_BOOL);
        result = where(l, is_set, mul(l, result, base), result);
        base = mul(l, base, base);
    }
    return where(l, is_negative(l, exponent), reciprocal(l, result), result);
}

/* A square root differs from a power of one half at minus infinity, and in the sign of minus zero's. */
static Value constant_power(Lowering *l, Value base, double exponent)
{
    Value y = power(l, base, exponent);
    if (exponent != 0.5)
        return y;
    return magnitude(l, where(l, equal(l, base, scalar_like(l, base, -INFINITY)), base, y));
}

static Value raise_to(Lowering *l, const Node *node)
{
    Value base = input(l, node, 0), exponent = operand(l, node, 1);
    Scalar literal;
    if (prim_is_literal(exponent, &literal)) {
        double value = type_is_float(exponent->type) ? literal.f : (double)literal.i;
        Shape shape = ir_broadcast_shapes(l->ir, &base->shape, &exponent->shape);
        if (type_is_float(base->type) || value == 2)
            return ir_broadcast(l->ir, constant_power(l, base, value), &shape);
    }
    if (type_is_float(base->type))
        return ir_map(l->ir, OP_POW, base, cast(l, exponent, base->type), NULL);
    if (!type_is_float(exponent->type))
        return integer_power(l, base, exponent);
    Value exact = integer_power(l, base, cast(l, exponent, FUSECL_INT32));
    Value rounded = ir_map(l->ir, OP_POW, cast(l, base, exponent->type), exponent, NULL);
    return where(l, equal(l, round_down(l, exponent), exponent), exact, cast(l, rounded, base->type));
}

static Value bit_shift(Lowering *l, const Node *node)
{
    if (!node_attribute(node, "direction"))
        invalid(l, "'direction' is missing");
    Op op = attr_choice(l, node, "direction", "LEFT RIGHT") ? OP_SHR : OP_SHL;
    Value x = input(l, node, 0), amount = input(l, node, 1), y = ir_map(l->ir, op, x, amount, NULL);
    if (op == OP_SHL || !type_is_signed(x->type))
        return y;
    /* The sign fills the result, however far it is shifted. */
    return where(l, is_negative(l, x), invert(l, ir_map(l->ir, op, invert(l, x), amount, NULL)), y);
}

static Value test_nan(Lowering *l, const Node *node)
{
    return is_nan(l, input(l, node, 0));
}

static Value test_infinity(Lowering *l, const Node *node)
{
    Value x = widened(l, raw_input(l, node, 0));
    bool positive = attr_int(l, node, "detect_positive", 1),
         negative = attr_int(l, node, "detect_negative", 1);
    if (!positive && !negative)
        return broadcast_like(l, scalar(l, FUSECL_BOOL, 0), x);
    return equal(l, positive && negative ? magnitude(l, x) : x,
                 scalar_like(l, x, positive ? INFINITY : -INFINITY));
}

static Value choose(Lowering *l, const Node *node)
{
    return where(l, input(l, node, 0), input(l, node, 1), input(l, node, 2));
}

static Value clip_by_attributes(Lowering *l, const Node *node)
{
    return clamp(l, input(l, node, 0), attr_float(l, node, "min", -FLT_MAX),
                 attr_float(l, node, "max", FLT_MAX));
}

static Value clip(Lowering *l, const Node *node)
{
    Value x = input(l, node, 0);
    x = has_input(node, 1) ? maximum(l, x, scalar_input(l, node, 1)) : x;
    return has_input(node, 2) ? minimum(l, x, scalar_input(l, node, 2)) : x;
}

static Value cast_to(Lowering *l, const Node *node)
{
    Type type = node->inputs.count > 1 ? input_type(l, node, 1) : attr_type(l, node, "to", FUSECL_UNDEFINED);
    Rounding rounding = {.saturate = attr_int(l, node, "saturate", 1),
                         .power = (PowerRounding)attr_choice(l, node, "round_mode", "up down nearest")};
    bool is_wide = type == FUSECL_FLOAT32 || type == FUSECL_FLOAT64; /* it may lead to a sum or a norm */
    set_output_codes(l, node, 0, encode(l, (is_wide ? input : raw_input)(l, node, 0), type, rounding), type);
    return NULL;
}

static Value same_bits(Lowering *l, const Node *node)
{
    Type from = input_type(l, node, 0), to = attr_type(l, node, "to", FUSECL_UNDEFINED);
    if (fusecl_type_bits(from) != fusecl_type_bits(to))
        invalid(l, "%s and %s differ in width", fusecl_type_name(from), fusecl_type_name(to));
    set_output_codes(l, node, 0, reinterpret(l, lower_edge(l, node->inputs.at[0]), from, to), to);
    return NULL;
}

static Value identity(Lowering *l, const Node *node)
{
    if (l->widens)
        return input(l, node, 0);
    Type type = input_type(l, node, 0);
    set_output_codes(l, node, 0, lower_edge(l, node->inputs.at[0]), type);
    return NULL;
}

static Value dropout(Lowering *l, const Node *node)
{
    Value x = input(l, node, 0);
    if (node->opset < 7 && !attr_int(l, node, "is_test", 0) && attr_float(l, node, "ratio", 0.5f) != 0)
        unsupported(l, "training is not supported");
    if (has_input(node, 2) && size_fix(known_extent(l, node, 2, "training_mode")) &&
        (!has_input(node, 1) || *known_numbers(l, node, 1, "ratio", 1) != 0))
        unsupported(l, "training is not supported");
    set_output(l, node, 1, broadcast_like(l, scalar(l, node->opset < 10 ? x->type : FUSECL_BOOL, 1), x));
    return x;
}

static const Operator ROWS[] = {
    {"Abs", 1, 1, 1, "", unary, .variant = OP_ABS},
    {"Acos", 7, 1, 1, "", unary, WIDENED, .variant = OP_ACOS},
    {"Acosh", 9, 1, 1, "", unary, WIDENED, .variant = OP_ACOSH},
    {"Add", 1, 2, 2, "axis broadcast", binary, WIDENED, .variant = OP_ADD},
    {"Add", 7, 2, 2, "", binary, WIDENED, .variant = OP_ADD},
    {"And", 1, 2, 2, "axis broadcast", binary, .variant = OP_AND},
    {"And", 7, 2, 2, "", binary, .variant = OP_AND},
    {"Asin", 7, 1, 1, "", unary, WIDENED, .variant = OP_ASIN},
    {"Asinh", 9, 1, 1, "", unary, WIDENED, .variant = OP_ASINH},
    {"Atan", 7, 1, 1, "", unary, WIDENED, .variant = OP_ATAN},
    {"Atanh", 9, 1, 1, "", unary, WIDENED, .variant = OP_ATANH},
    {"BitCast", 26, 1, 1, "to", same_bits, .types = AS_GIVEN},
    {"BitShift", 11, 2, 2, "direction", bit_shift, .types = AS_GIVEN},
    {"BitwiseAnd", 18, 2, 2, "", binary, .variant = OP_AND},
    {"BitwiseNot", 18, 1, 1, "", unary, .variant = OP_NOT},
    {"BitwiseOr", 18, 2, 2, "", binary, .variant = OP_OR},
    {"BitwiseXor", 18, 2, 2, "", binary, .variant = OP_XOR},
    {"Cast", 6, 1, 1, "to saturate round_mode", cast_to, .types = AS_GIVEN},
    {"CastLike", 15, 2, 2, "saturate round_mode", cast_to, .types = AS_GIVEN},
    {"Ceil", 1, 1, 1, "", unary, .variant = OP_CEIL},
    {"Clip", 1, 1, 1, "min max", clip_by_attributes, .types = FLOATS},
    {"Clip", 11, 1, 3, "", clip, .types = AS_GIVEN},
    {"Cos", 7, 1, 1, "", unary, WIDENED, .variant = OP_COS},
    {"Cosh", 9, 1, 1, "", unary, WIDENED, .variant = OP_COSH},
    {"Div", 1, 2, 2, "axis broadcast", binary, WIDENED, .variant = OP_DIV},
    {"Div", 7, 2, 2, "", binary, WIDENED, .variant = OP_DIV},
    {"Dropout", 6, 1, 1, "is_test ratio", dropout, .limits = "no training mode"},
    {"Dropout", 7, 1, 3, "ratio seed", dropout, .limits = "no training mode"},
    {"Equal", 1, 2, 2, "axis broadcast", binary, .variant = OP_EQ},
    {"Equal", 7, 2, 2, "", binary, .variant = OP_EQ},
    {"Erf", 9, 1, 1, "", unary, WIDENED, .variant = OP_ERF},
    {"Exp", 1, 1, 1, "", unary, WIDENED, .variant = OP_EXP},
    {"Expm1", 29, 1, 1, "", unary, FLOATS, .variant = OP_EXPM1},
    {"Floor", 1, 1, 1, "", unary, .variant = OP_FLOOR},
    {"Greater", 1, 2, 2, "axis broadcast", reversed, .variant = OP_LT},
    {"Greater", 7, 2, 2, "", reversed, .variant = OP_LT},
    {"GreaterOrEqual", 12, 2, 2, "", reversed, .variant = OP_LE},
    {"Identity", 1, 1, 1, "", identity, .types = AS_GIVEN},
    {"IsInf", 10, 1, 1, "detect_negative detect_positive", test_infinity, .types = FLOATS},
    {"IsNaN", 9, 1, 1, "", test_nan, .types = FLOATS},
    {"Less", 1, 2, 2, "axis broadcast", binary, .variant = OP_LT},
    {"Less", 7, 2, 2, "", binary, .variant = OP_LT},
    {"LessOrEqual", 12, 2, 2, "", binary, .variant = OP_LE},
    {"Log", 1, 1, 1, "", unary, WIDENED, .variant = OP_LOG},
    {"Log1p", 29, 1, 1, "", unary, FLOATS, .variant = OP_LOG1P},
    {"Max", 1, 1, MANY, "", binary, .variant = OP_MAX},
    {"Mean", 1, 1, MANY, "", average, FLOATS, .variant = OP_ADD},
    {"Min", 1, 1, MANY, "", binary, .variant = OP_MIN},
    {"Mod", 10, 2, 2, "fmod", modulo, .types = AS_GIVEN},
    {"Mul", 1, 2, 2, "axis broadcast", binary, WIDENED, .variant = OP_MUL},
    {"Mul", 7, 2, 2, "", binary, WIDENED, .variant = OP_MUL},
    {"Neg", 1, 1, 1, "", unary, .variant = OP_NEG},
    {"Not", 1, 1, 1, "", unary, .variant = OP_NOT},
    {"Or", 1, 2, 2, "axis broadcast", binary, .variant = OP_OR},
    {"Or", 7, 2, 2, "", binary, .variant = OP_OR},
    {"Pow", 1, 2, 2, "axis broadcast", raise_to, .types = WIDENED},
    {"Pow", 7, 2, 2, "", raise_to, .types = WIDENED},
    {"Reciprocal", 1, 1, 1, "", inverse, .types = FLOATS},
    {"Round", 11, 1, 1, "", unary, .variant = OP_RINT},
    {"Sign", 9, 1, 1, "", sign, .types = AS_GIVEN},
    {"Sin", 7, 1, 1, "", unary, WIDENED, .variant = OP_SIN},
    {"Sinh", 9, 1, 1, "", unary, WIDENED, .variant = OP_SINH},
    {"Sqrt", 1, 1, 1, "", unary, WIDENED, .variant = OP_SQRT},
    {"Sub", 1, 2, 2, "axis broadcast", binary, WIDENED, .variant = OP_SUB},
    {"Sub", 7, 2, 2, "", binary, WIDENED, .variant = OP_SUB},
    {"Sum", 1, 1, MANY, "", binary, WIDENED, .variant = OP_ADD},
    {"Tan", 7, 1, 1, "", unary, WIDENED, .variant = OP_TAN},
    {"Where", 9, 3, 3, "", choose, .types = AS_GIVEN},
    {"Xor", 1, 2, 2, "axis broadcast", binary, .variant = OP_XOR},
    {"Xor", 7, 2, 2, "", binary, .variant = OP_XOR},
    {0},
};

const OperatorFamily ELEMENTWISE_OPERATORS = {"Elementwise", ROWS};
