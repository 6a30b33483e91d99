/* RNN, GRU and LSTM, unrolled. The input's share of the gates is one product for the whole sequence, and all
 * the steps share their kernels. */
#include "lower/activation.h"
#include "lower/quantised.h"

enum { RNN = 1, GRU = 3, LSTM = 4 }; /* by their number of gates */
enum {
    INPUT,
    WEIGHTS,
    RECURRENCE,
    BIAS,
    LENGTHS,
    FIRST_HIDDEN,
    FIRST_CELL,
    PEEPHOLES,
    WEIGHT_SCALE,
    WEIGHT_ZERO
};

/* One direction. States are [batch, hidden]. */
typedef struct Cell {
    const Node *node;
    int64_t size;
    Activation functions[3];
    Value recurrence, bias; /* [hidden, gates * hidden], and its bias */
    Value scale;            /* of a quantised recurrence, or NULL */
    Value peepholes;        /* may be NULL */
    Value hidden, cell;
} Cell;

static Value gate(Lowering *l, const Cell *c, Value gates, int first, int count)
{
    return slice(l, gates, rank_of(gates) - 1, first * c->size, count * c->size);
}

/* With quantised weights, which have a scale, `x` is quantised too. */
static Value product(Lowering *l, Value x, Value weights, Value scale)
{
    return scale ? dynamic_product(l, x, weights, scale) : matmul(l, x, weights);
}

static Value recur(Lowering *l, const Cell *c, Value hidden, int first, int count)
{
    return add(l, product(l, hidden, gate(l, c, c->recurrence, first, count), c->scale),
               gate(l, c, c->bias, first, count));
}

static Value squash(Lowering *l, const Cell *c, int function, Value x)
{
    double limit = attr_float(l, c->node, "clip", INFINITY);
    return activate(l, c->functions[function], isinf(limit) ? x : clamp(l, x, -limit, limit));
}

static Value complement(Lowering *l, Value x)
{
    return sub(l, scalar_like(l, x, 1), x);
}

static void gru_step(Lowering *l, Cell *c, Value given)
{
    bool late_reset = attr_int(l, c->node, "linear_before_reset", 0);
    Value own = recur(l, c, c->hidden, 0, late_reset ? 3 : 2);
    Value update = squash(l, c, 0, add(l, gate(l, c, given, 0, 1), gate(l, c, own, 0, 1)));
    Value reset = squash(l, c, 0, add(l, gate(l, c, given, 1, 1), gate(l, c, own, 1, 1)));
    own = late_reset ? mul(l, reset, gate(l, c, own, 2, 1)) : recur(l, c, mul(l, reset, c->hidden), 2, 1);
    Value fresh = squash(l, c, 1, add(l, gate(l, c, given, 2, 1), own));
    c->hidden = add(l, mul(l, complement(l, update), fresh), mul(l, update, c->hidden));
}

static Value lstm_gate(Lowering *l, const Cell *c, Value gates, int number)
{
    Value x = gate(l, c, gates, number, 1);
    return squash(l, c, 0,
                  c->peepholes ? add(l, x, mul(l, gate(l, c, c->peepholes, number, 1), c->cell)) : x);
}

static void lstm_step(Lowering *l, Cell *c, Value given)
{
    enum { IN, OUT, FORGET, FRESH };
    Value gates = add(l, given, recur(l, c, c->hidden, 0, LSTM)), in = lstm_gate(l, c, gates, IN);
    Value forget =
        attr_int(l, c->node, "input_forget", 0) ? complement(l, in) : lstm_gate(l, c, gates, FORGET);
    c->cell = add(l, mul(l, forget, c->cell), mul(l, in, squash(l, c, 1, gate(l, c, gates, FRESH, 1))));
    c->hidden = mul(l, lstm_gate(l, c, gates, OUT), activate(l, c->functions[2], c->cell));
}

/* A sample that has ended keeps its state, and puts out zeros. */
static Value run_step(Lowering *l, Cell *c, Value inputs, Expr time)
{
    Cell before = *c;
    Value given = pick_at(l, inputs, 0, time);
    if (l->row->variant == RNN)
        c->hidden = squash(l, c, 0, add(l, given, recur(l, c, c->hidden, 0, RNN)));
    else
        (l->row->variant == GRU ? gru_step : lstm_step)(l, c, given);
    Value active = NULL;
    if (has_input(c->node, LENGTHS)) {
        Value lengths = checked_count(l, index_input(l, c->node, LENGTHS), dim_of(inputs, 0));
        active = less(l, extent_value(l, time, FUSECL_INT64), along_axis(l, lengths, given, 0));
        c->hidden = where(l, active, c->hidden, before.hidden);
        c->cell = l->row->variant == LSTM ? where(l, active, c->cell, before.cell) : c->cell;
    }
    c->hidden = ir_stored(l->ir, c->hidden);
    c->cell = ir_stored(l->ir, c->cell);
    return active ? where(l, active, c->hidden, scalar_like(l, given, 0)) : c->hidden;
}

/* The alphas and the betas are dealt out in turn to the functions that take one. */
static void read_functions(Lowering *l, const Node *node, Cell *cells, int directions)
{
    int each = l->row->variant == RNN ? 1 : l->row->variant - 1, used[2] = {0};
    const Attribute *names = attr(l, node, "activations", ATTRIBUTE_STRINGS);
    const Attribute *lists[] = {attr(l, node, "activation_alpha", ATTRIBUTE_FLOATS),
                                attr(l, node, "activation_beta", ATTRIBUTE_FLOATS)};
    if (names && names->count < each * directions)
        invalid(l, "it has %d activations, but needs %d", names->count, each * directions);
    for (int i = 0; i < each * directions; i++) {
        Activation f = activation_named(l, names                     ? names->strings[i]
                                           : each > 1 && !(i % each) ? "Sigmoid"
                                                                     : "Tanh");
        for (int k = 0; k < 2; k++)
            if (k < f.parameter_count && lists[k] && used[k] < lists[k]->count)
                *(k ? &f.beta : &f.alpha) = lists[k]->floats[used[k]++];
        cells[i / each].functions[i % each] = f;
    }
}

/* One direction's part of input k, which is zero if it is left out. */
static Value direction_input(Lowering *l, const Node *node, int k, const Shape *shape, int direction)
{
    Value x = has_input(node, k) ? input(l, node, k)
                                 : ir_broadcast(l->ir, scalar_like(l, input(l, node, 0), 0), shape);
    if (has_input(node, k) && (k == FIRST_HIDDEN || k == FIRST_CELL) && attr_int(l, node, "layout", 0))
        x = swap_axes(l, ranked_input(l, node, k, 3, 3), 0, 1);
    return pick(l, shaped(l, x, shape, arena_printf(l->arena, "input %d", k)), 0, direction);
}

/* DynamicQuantizeLSTM has the weights as codes, transposed. After LSTM's inputs come their scales and zero
 * points: one for each direction, or for each of its gates' outputs. */
static bool is_quantised(const Node *node)
{
    return node->inputs.count > WEIGHT_SCALE;
}

/* Input `first` for the weights, or the like one for the recurrence. */
static Value quantisation(Lowering *l, const Node *node, int k, int first, const Shape *weights,
                          int direction)
{
    int own = first + 2 * (k - WEIGHTS);
    Shape shape = *SHAPE(weights->dims[0], weights->dims[1]);
    shape.rank = rank_of(ranked_input(l, node, own, 1, 2));
    return direction_input(l, node, own, &shape, direction);
}

/* Input k, whose shape in ONNX is [direction, gates * hidden, depth], as [depth, gates * hidden]. */
static Value weights_input(Lowering *l, const Node *node, int k, const Shape *shape, int direction,
                           Value *scale)
{
    if (!is_quantised(node))
        return swap_axes(l, direction_input(l, node, k, shape, direction), 0, 1);
    Value codes =
        direction_input(l, node, k, SHAPE(shape->dims[0], shape->dims[2], shape->dims[1]), direction);
    Value zero = quantisation(l, node, k, WEIGHT_ZERO, shape, direction);
    *scale = quantisation(l, node, k, WEIGHT_SCALE, shape, direction);
    return sub(l, cast(l, codes, FUSECL_INT32), cast(l, zero, FUSECL_INT32));
}

static Value recurrent(Lowering *l, const Node *node)
{
    enum { FORWARD, REVERSE, BOTH } way = attr_choice(l, node, "direction", "forward reverse bidirectional");
    int batch_first = attr_int(l, node, "layout", 0) != 0, count = way == BOTH ? 2 : 1;
    Value x = swap_axes(l, ranked_input(l, node, INPUT, 3, 3), 0, batch_first);
    Value recurrence = ranked_input(l, node, RECURRENCE, 3, 3);
    int64_t size = attr_count(l, node, "hidden_size", size_of(recurrence, is_quantised(node) ? 1 : 2));
    int64_t length = size_of(x, 0), width = size * l->row->variant;
    Expr ways = number(l, count), gates = number(l, width), hidden = number(l, size);
    const Shape *state = SHAPE(ways, dim_of(x, 1), hidden);
    Cell cells[2] = {{.node = node, .size = size}, {.node = node, .size = size}};
    read_functions(l, node, cells, count);

    Value sequences[2], last_hidden[2], last_cell[2];
    for (int d = 0; d < count; d++) {
        Cell *c = &cells[d];
        Value scale = NULL;
        Value weights = weights_input(l, node, WEIGHTS, SHAPE(ways, gates, dim_of(x, 2)), d, &scale);
        Value biases = direction_input(l, node, BIAS, SHAPE(ways, number(l, 2 * width)), d);
        Value inputs = add(l, product(l, x, weights, scale), slice(l, biases, 0, 0, width));
        inputs = ir_stored(l->ir, inputs);
        c->recurrence = weights_input(l, node, RECURRENCE, SHAPE(ways, gates, hidden), d, &c->scale);
        c->bias = slice(l, biases, 0, width, width);
        c->hidden = direction_input(l, node, FIRST_HIDDEN, state, d);
        c->cell = direction_input(l, node, FIRST_CELL, state, d);
        if (has_input(node, PEEPHOLES))
            c->peepholes = direction_input(l, node, PEEPHOLES, SHAPE(ways, number(l, 3 * size)), d);
        lower_count_work(l, length * l->row->variant);
        Value *steps = NEW_ARRAY(l->arena, Value, length);
        for (int64_t i = 0; i < length; i++) {
            int64_t time = d || way == REVERSE ? length - 1 - i : i;
            steps[time] = run_step(l, c, inputs, step_number(l, time));
        }
        const Shape *whole = SHAPE(dim_of(x, 0), dim_of(x, 1), hidden);
        sequences[d] = length ? reshape(l, stack(l, steps, (int)length, 0), whole)
                              : ir_constant(l->ir, x->type, whole, NULL);
        last_hidden[d] = c->hidden;
        last_cell[d] = c->cell;
    }
    set_output(l, node, 1, stack(l, last_hidden, count, batch_first));
    if (l->row->variant == LSTM)
        set_output(l, node, 2, stack(l, last_cell, count, batch_first));
    return move_axis(l, stack(l, sequences, count, 1), 2, batch_first ? 0 : 2);
}

#define RECURRENT "activation_alpha activation_beta activations clip direction hidden_size layout "

static const Operator ROWS[] = {
    {"GRU", 7, 3, 6, RECURRENT "linear_before_reset", recurrent, FLOATS, .variant = GRU},
    {"LSTM", 7, 3, 8, RECURRENT "input_forget", recurrent, FLOATS, .variant = LSTM},
    {"RNN", 7, 3, 6, RECURRENT, recurrent, FLOATS, .variant = RNN},
    {"com.microsoft::DynamicQuantizeLSTM", 1, 12, 12, RECURRENT "input_forget", recurrent, FLOATS,
     .variant = LSTM},
    {0},
};

const OperatorFamily RECURRENT_OPERATORS = {"Recurrent", ROWS};
