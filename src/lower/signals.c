/* Fourier transforms, and the windows and filters that go with them. */
#include "lower/operator.h"

#define PI 3.14159265358979323846

enum { DIRECT = 32, MAX_FACTOR = 4096 }; /* lengths up to the first are not factored */

/* Along the last axis. `im` is NULL for a real signal. */
typedef struct Complex {
    Value re, im;
} Complex;

/* cos(2 pi * over / under). The angle is folded in integers, so that it is accurate, and quarter turns exact.
 */
static Value cosine_of_turns(Lowering *l, const Shape *shape, Expr over, int64_t under, Type type)
{
    Expr phase = expr_mod(l->x, over, number(l, under));
    phase = expr_min(l->x, phase, expr_sub(l->x, number(l, under), phase));
    Value rest = cast(l, ir_iota(l->ir, shape, expr_offset(l->x, expr_scale(l->x, phase, -4), under)), type);
    return ir_map(l->ir, OP_SIN, times(l, rest, PI / 2 / (double)under), NULL, NULL);
}

/* The matrix exp(-2 pi i * row * column / n), as a view of the n roots. */
static Complex roots(Lowering *l, int64_t rows, int64_t columns, int64_t n, Type type)
{
    const Shape *circle = SHAPE(number(l, n)), *matrix = SHAPE(number(l, rows), number(l, columns));
    Index own = ir_coordinates(l->x, matrix);
    View view = {.index = {{expr_mod(l->x, expr_mul(l->x, own.at[0], own.at[1]), number(l, n))}}};
    Expr quarters = expr_scale(l->x, expr_var(l->x, 0, number(l, n)), 4);
    Value re = cosine_of_turns(l, circle, quarters, 4 * n, type);
    Value im = cosine_of_turns(l, circle, expr_offset(l->x, quarters, n), 4 * n, type);
    return (Complex){ir_view(l->ir, re, matrix, &view), ir_view(l->ir, im, matrix, &view)};
}

static Complex product(Lowering *l, Value (*multiply)(Lowering *, Value, Value), Complex a, Complex b)
{
    Value re = multiply(l, a.re, b.re), im = multiply(l, a.re, b.im);
    if (!a.im)
        return (Complex){re, im};
    re = sub(l, re, multiply(l, a.im, b.im));
    return (Complex){re, add(l, im, multiply(l, a.im, b.re))};
}

/* Takes the elements as matrices of this size, transposes each, and gives them all a shape. */
static Complex turned(Lowering *l, Complex z, int64_t rows, int64_t columns, const Shape *shape)
{
    Expr count = expr_div(l->x, shape_volume(l->x, shape), number(l, rows * columns));
    for (int i = 0; i < 2; i++) {
        Value *part = i ? &z.im : &z.re;
        if (*part)
            *part = reshape(
                l, swap_axes(l, reshape(l, *part, SHAPE(count, number(l, rows), number(l, columns))), 1, 2),
                shape);
    }
    return z;
}

/* Cooley and Tukey's, with a matrix product for each factor of the length. The signals are rows of a matrix.
 */
static Complex transform(Lowering *l, Complex z)
{
    Shape shape = z.re->shape;
    int64_t n = size_fix(shape.dims[1]), first = min64(n, DIRECT);
    while (n % first)
        first--;
    for (int64_t factor = DIRECT; first == 1 && factor <= min64(n, MAX_FACTOR); factor++)
        first = n % factor ? 1 : factor;
    if (first == 1 && n > 1)
        unsupported(l, "the length has a prime factor past the limit of %d", MAX_FACTOR);
    Complex matrix = roots(l, first, first, first, z.re->type);
    if (first == n)
        return product(l, matmul, z, matrix);
    int64_t rest = n / first;
    z = product(l, matmul, turned(l, z, first, rest, SHAPE(shape.dims[0], number(l, rest), number(l, first))),
                matrix);
    z = product(l, mul, z, roots(l, rest, first, n, z.re->type));
    z = transform(l,
                  turned(l, z, rest, first, SHAPE(expr_scale(l->x, shape.dims[0], first), number(l, rest))));
    return turned(l, z, first, rest, &shape);
}

/* ---- Operators, whose tensors end in an axis of real and imaginary parts ---- */

static Value resized(Lowering *l, Value x, int axis, int64_t length)
{
    Shape shape = x->shape;
    shape.dims[axis] = number(l, length);
    Index own = ir_coordinates(l->x, &shape);
    return ir_padded_view(l->ir, x, &shape, &own, (Scalar){0});
}

static Value checked_signal(Lowering *l, Value x)
{
    if (!size_is(dim_of(x, rank_of(x) - 1), 1))
        check_size(l, x, rank_of(x) - 1, 2, "the signal");
    return x;
}

static Value conjugate(Lowering *l, Value x)
{
    Value is_imaginary = cast(l, positions(l, &x->shape, rank_of(x) - 1), FUSECL_BOOL);
    return where(l, is_imaginary, negate(l, x), x);
}

/* Along the axis before the last. */
static Value spectrum(Lowering *l, Value x)
{
    int parts = rank_of(x) - 1;
    Shape shape = x->shape;
    shape.dims[parts] = number(l, 2);
    if (shape_is_empty(&shape))
        return ir_constant(l->ir, x->type, &shape, NULL);
    Expr n = number(l, size_of(x, parts - 1));
    x = reshape(l, x, SHAPE(volume(l, x, axis_range(0, parts - 1)), n, dim_of(x, parts)));
    Complex z = transform(l, (Complex){pick(l, x, 2, 0), size_of(x, 2) > 1 ? pick(l, x, 2, 1) : NULL});
    return reshape(l, stack(l, (Value[]){z.re, z.im}, 2, 2), &shape);
}

/* The whole spectrum of a real signal of length n, from its first half. */
static Value mirrored(Lowering *l, Value x, int axis, int64_t n)
{
    x = resized(l, x, axis, n / 2 + 1);
    Value rest = ir_slice(l->ir, x, axis, number(l, (n - 1) / 2), -1, number(l, (n - 1) / 2));
    return ir_concat(l->ir, (Value[]){x, conjugate(l, rest)}, 2, axis);
}

static int64_t checked_length(Lowering *l, int64_t length, const char *name)
{
    if (length < 1 || length > INT32_MAX)
        invalid(l, "'%s' is %" PRId64 ", outside 1 to %d", name, length, INT32_MAX);
    return length;
}

static int64_t length_input(Lowering *l, const Node *node, int k, const char *name)
{
    return checked_length(l, size_fix(known_extent(l, node, k, name)), name);
}

static Value fourier(Lowering *l, const Node *node)
{
    Value x = checked_signal(l, ranked_input(l, node, 0, 2, MAX_RANK));
    int time = rank_of(x) - 2;
    int64_t named = has_input(node, 2) ? size_fix(known_extent(l, node, 2, "axis"))
                                       : attr_int(l, node, "axis", node->opset < 20 ? 1 : -2);
    int axis = checked_axis(l, named, rank_of(x));
    if (axis > time)
        invalid(l, "the last axis holds the parts of complex numbers, and cannot be transformed");
    bool inverse = attr_int(l, node, "inverse", 0), half = attr_int(l, node, "onesided", 0);
    int64_t n = has_input(node, 1)
                    ? length_input(l, node, 1, "dft_length")
                    : checked_length(l, inverse && half ? 2 * (size_of(x, axis) - 1) : size_of(x, axis),
                                     "dft_length");
    x = move_axis(l, x, axis, time);
    x = inverse && half ? mirrored(l, x, time, n) : resized(l, x, time, n);
    x = inverse ? times(l, conjugate(l, spectrum(l, conjugate(l, x))), 1 / (double)n) : spectrum(l, x);
    if (half)
        x = inverse ? slice(l, x, time + 1, 0, 1) : slice(l, x, time, 0, n / 2 + 1);
    return move_axis(l, x, time, axis);
}

static Value short_time_fourier(Lowering *l, const Node *node)
{
    Value x = ranked_input(l, node, 0, 2, 3);
    x = rank_of(x) == 2 ? insert_axes(l, x, 1u << 2)
                        : checked_signal(l, x); /* PyTorch writes [batch, time] */
    Value window = has_input(node, 2) ? ranked_input(l, node, 2, 1, 1) : NULL;
    int64_t step = length_input(l, node, 1, "frame_step");
    int64_t n = has_input(node, 3)
                    ? length_input(l, node, 3, "frame_length")
                    : checked_length(l, window ? size_of(window, 0) : size_of(x, 1), "frame_length");
    if (!size_at_least(dim_of(x, 1), n))
        invalid(l, "%s is shorter than a frame of %" PRId64, describe(l, x), n);
    Expr count = expr_ceil_div(l->x, expr_offset(l->x, dim_of(x, 1), 1 - n), step);
    const Shape *shape = SHAPE(dim_of(x, 0), count, number(l, n), dim_of(x, 2));
    Index own = ir_coordinates(l->x, shape);
    View view = {
        .index = {{own.at[0], expr_add(l->x, expr_scale(l->x, own.at[1], step), own.at[2]), own.at[3]}}};
    Value frames = ir_view(l->ir, x, shape, &view);
    x = spectrum(l, window ? mul(l, frames, along_axis(l, window, frames, 2)) : frames);
    return attr_int(l, node, "onesided", 1) ? slice(l, x, 2, 0, n / 2 + 1) : x;
}

/* ---- Windows and filters ---- */

enum { HANN, HAMMING, BLACKMAN };

static Value cosine_window(Lowering *l, const Node *node)
{
    static const double TERMS[][3] = {{0.5, -0.5}, {25.0 / 46, -21.0 / 46}, {0.42, -0.5, 0.08}};
    double given[3] = {attr_float(l, node, "alpha", 0.54f), -attr_float(l, node, "beta", 0.46f)};
    const double *terms = l->row->variant == HAMMING && node->opset >= 29 ? given : TERMS[l->row->variant];
    int64_t size = length_input(l, node, 0, "size"),
            period = max64(size - !attr_int(l, node, "periodic", 1), 1);
    Type type = attr_type(l, node, "output_datatype", FUSECL_FLOAT32);
    Value x = scalar(l, type == FUSECL_FLOAT64 ? type : FUSECL_FLOAT32, terms[0]);
    for (int k = 1; k < 3 && terms[k] != 0; k++) {
        Expr turns = expr_scale(l->x, expr_var(l->x, 0, number(l, size)), k);
        x = add(l, x, times(l, cosine_of_turns(l, SHAPE(number(l, size)), turns, period, x->type), terms[k]));
    }
    set_output_as(l, node, 0, ir_broadcast(l->ir, x, SHAPE(number(l, size))), type);
    return NULL;
}

static double mels(double hertz)
{
    return 2595 * log10(1 + hertz / 700);
}

/* A triangle for each band, which rises from one edge to the next, and falls to the one after. */
static Value mel_weights(Lowering *l, const Node *node)
{
    int64_t bands = length_input(l, node, 0, "num_mel_bins"), n = length_input(l, node, 1, "dft_length");
    double rate = (double)length_input(l, node, 2, "sample_rate");
    double low = mels(*known_numbers(l, node, 3, "lower_edge_hertz", 1));
    double high = mels(*known_numbers(l, node, 4, "upper_edge_hertz", 1));
    if (bands + 2 > MAX_LIST)
        unsupported(l, "it has more than the limit of %d bands", MAX_LIST - 2);
    float *bins = NEW_ARRAY(l->arena, float, bands + 2);
    for (int i = 0; i < bands + 2; i++) {
        double hertz = 700 * (pow(10, (low + i * (high - low) / (double)(bands + 2)) / 2595) - 1);
        bins[i] = (float)floor((double)(n + 1) * hertz / rate);
    }
    Value edges = ir_constant(l->ir, FUSECL_FLOAT32, SHAPE(number(l, bands + 2)), bins);
    Value bin = cast(l, positions(l, SHAPE(number(l, n / 2 + 1), number(l, bands)), 0), FUSECL_FLOAT32);
    Value peak = slice(l, edges, 0, 1, bands), zero = scalar_like(l, bin, 0);
    Value foot = where(l, less(l, bin, peak), slice(l, edges, 0, 0, bands), slice(l, edges, 0, 2, bands));
    Value slope = where(l, equal(l, foot, peak), zero,
                        maximum(l, divide(l, sub(l, bin, foot), sub(l, peak, foot)), zero));
    set_output_as(l, node, 0, where(l, equal(l, bin, peak), scalar_like(l, bin, 1), slope),
                  attr_type(l, node, "output_datatype", FUSECL_FLOAT32));
    return NULL;
}

#define FACTORS "no prime factor of the length above 4,096"

static const Operator ROWS[] = {
    {"BlackmanWindow", 17, 1, 1, "output_datatype periodic", cosine_window, .variant = BLACKMAN},
    {"DFT", 17, 1, 3, "axis inverse onesided", fourier, FLOATS, .limits = FACTORS},
    {"HammingWindow", 17, 1, 1, "output_datatype periodic", cosine_window, .variant = HAMMING},
    {"HammingWindow", 29, 1, 1, "alpha beta output_datatype periodic", cosine_window, .variant = HAMMING},
    {"HannWindow", 17, 1, 1, "output_datatype periodic", cosine_window, .variant = HANN},
    {"MelWeightMatrix", 17, 5, 5, "output_datatype", mel_weights, .limits = "4,094 bands"},
    {"STFT", 17, 2, 4, "onesided", short_time_fourier, FLOATS, .limits = FACTORS},
    {0},
};

const OperatorFamily SIGNAL_OPERATORS = {"Signals", ROWS};
