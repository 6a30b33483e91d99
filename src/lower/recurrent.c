/* RNN, GRU and LSTM. The input's share of the gates is one product for the whole sequence, and the rest is a
 * loop. Both directions are one loop if they are alike: in the second, time runs backwards. */
#include "lower/activation.h"
#include "lower/loop.h"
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

/* The directions that share a loop. States are [direction, batch, hidden]. */
typedef struct Cell {
    const Node *node;
    int64_t size;
    int first, count, total; /* directions */
    bool first_is_reverse;   /* a second always is */
    Activation functions[3];
    Value recurrence, bias; /* [direction, hidden, gates * hidden], and its bias */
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

/* The time at which a direction makes a pass, and likewise the reverse. */
static Expr time_of(Lowering *l, const Cell *c, Expr direction, Expr pass, Expr length)
{
    Expr turn = expr_sub(l->x, expr_offset(l->x, length, -1), expr_scale(l->x, pass, 2));
    return expr_add(l->x, pass, expr_mul(l->x, expr_offset(l->x, direction, c->first_is_reverse), turn));
}

/* Takes [time, direction, ...] to [pass, direction, ...], and back. */
static Value turned(Lowering *l, const Cell *c, Value x)
{
    Index index = ir_coordinates(l->x, &x->shape);
    index.at[0] = time_of(l, c, index.at[1], index.at[0], dim_of(x, 0));
    return ir_view(l->ir, x, &x->shape, &(View){.index = index, .inverse = &index});
}

/* Whether each sample still lasts, in this pass. */
static Value is_active(Lowering *l, const Cell *c, const Draft *loop)
{
    Value lengths = checked_count(l, index_input(l, c->node, LENGTHS), loop->passes);
    Value is_reverse = plus(l, positions(l, &c->hidden->shape, 0), c->first_is_reverse);
    Value backwards = sub(l, extent_value(l, expr_offset(l->x, loop->passes, -1), FUSECL_INT64), loop->pass);
    return less(l, where(l, cast(l, is_reverse, FUSECL_BOOL), backwards, loop->pass),
                along_axis(l, lengths, c->hidden, 1));
}

/* Leaves the last states in the cell, and returns the outputs. A sample that has ended keeps its state, and
 * puts out zeros. */
static Value run_steps(Lowering *l, Cell *c, Value inputs)
{
    Draft *loop = begin_loop(l, dim_of(inputs, 0));
    Value given = loop_add_sequence(loop, turned(l, c, inputs)), *states[] = {&c->hidden, &c->cell};
    int count = l->row->variant == LSTM ? 2 : 1;
    for (int i = 0; i < count; i++)
        *states[i] = loop_add_state(loop, *states[i]);
    if (l->row->variant == RNN)
        c->hidden = squash(l, c, 0, add(l, given, recur(l, c, c->hidden, 0, RNN)));
    else
        (l->row->variant == GRU ? gru_step : lstm_step)(l, c, given);
    Value active = has_input(c->node, LENGTHS) ? is_active(l, c, loop) : NULL;
    for (int i = 0; i < count; i++)
        loop_add_next(loop, active ? where(l, active, *states[i], loop->states.at[i]) : *states[i]);
    bool stacks = wants_output(l, c->node, 0);
    if (stacks)
        loop_add_entry(loop, active ? where(l, active, c->hidden, scalar_like(l, given, 0)) : c->hidden);
    Value *results = loop_end(loop);
    for (int i = 0; i < count; i++)
        *states[i] = results[i];
    return stacks ? turned(l, c, results[count]) : NULL;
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

/* The cell's part of input k, which is zero if it is left out. `shape` lacks the axis of the directions. */
static Value cell_input(Lowering *l, const Cell *c, int k, const Shape *shape)
{
    const Node *node = c->node;
    Shape whole = *SHAPE(number(l, c->total));
    for (int axis = 0; axis < shape->rank; axis++)
        append_dim(l, &whole, shape->dims[axis]);
    Value x = has_input(node, k) ? input(l, node, k)
                                 : ir_broadcast(l->ir, scalar_like(l, input(l, node, 0), 0), &whole);
    if (has_input(node, k) && (k == FIRST_HIDDEN || k == FIRST_CELL) && attr_int(l, node, "layout", 0))
        x = swap_axes(l, ranked_input(l, node, k, 3, 3), 0, 1);
    x = slice(l, shaped(l, x, &whole, arena_printf(l->arena, "input %d", k)), 0, c->first, c->count);
    return insert_axes(l, x, axis_range(1, 4 - whole.rank));
}

/* DynamicQuantizeLSTM has the weights as codes, transposed. After LSTM's inputs come their scales and zero
 * points: one for each direction, or for each of its gates' outputs. */
static bool is_quantised(const Node *node)
{
    return node->inputs.count > WEIGHT_SCALE;
}

/* Input `first` for the weights, or the like one for the recurrence. */
static Value quantisation(Lowering *l, const Cell *c, int k, int first, Expr gates)
{
    int own = first + 2 * (k - WEIGHTS);
    return cell_input(l, c, own,
                      rank_of(ranked_input(l, c->node, own, 1, 2)) > 1 ? SHAPE(gates) : &(Shape){0});
}

/* Input k, whose shape in ONNX is [direction, gates * hidden, depth], as [direction, depth, gates * hidden].
 */
static Value weights_input(Lowering *l, const Cell *c, int k, Expr depth, Value *scale)
{
    Expr gates = number(l, c->size * l->row->variant);
    if (!is_quantised(c->node))
        return swap_axes(l, cell_input(l, c, k, SHAPE(gates, depth)), 1, 2);
    Value codes = cell_input(l, c, k, SHAPE(depth, gates)), zero = quantisation(l, c, k, WEIGHT_ZERO, gates);
    *scale = quantisation(l, c, k, WEIGHT_SCALE, gates);
    return sub(l, cast(l, codes, FUSECL_INT32), cast(l, zero, FUSECL_INT32));
}

/* `x` is [time, batch, feature]. */
static Value run_cell(Lowering *l, Cell *c, Value x)
{
    int64_t width = c->size * l->row->variant;
    Expr hidden = number(l, c->size);
    Value scale = NULL, weights = weights_input(l, c, WEIGHTS, dim_of(x, 2), &scale);
    Value biases = cell_input(l, c, BIAS, SHAPE(number(l, 2 * width)));
    Value inputs = product(l, insert_axes(l, x, 1u << 1), weights, scale);
    c->recurrence = weights_input(l, c, RECURRENCE, hidden, &c->scale);
    if (!c->recurrence->facts.known && !expr_is(dim_of(x, 0), 1)) /* so that it is transposed only once */
        c->recurrence = ir_stored(l->ir, c->recurrence);
    c->bias = slice(l, biases, 2, width, width);
    c->hidden = cell_input(l, c, FIRST_HIDDEN, SHAPE(dim_of(x, 1), hidden));
    c->cell = cell_input(l, c, FIRST_CELL, SHAPE(dim_of(x, 1), hidden));
    if (has_input(c->node, PEEPHOLES))
        c->peepholes = cell_input(l, c, PEEPHOLES, SHAPE(number(l, 3 * c->size)));
    return run_steps(l, c, add(l, inputs, slice(l, biases, 2, 0, width)));
}

/* A quantised state has one scale for all that a product reads of it. */
static bool may_share_loop(const Cell *one, const Cell *other)
{
    bool alike = !is_quantised(one->node);
    for (const Activation *f = one->functions, *g = other->functions; f < one->functions + 3; f++, g++)
        alike &= f->kind == g->kind && f->alpha == g->alpha && f->beta == g->beta;
    return alike;
}

static Value recurrent(Lowering *l, const Node *node)
{
    enum { FORWARD, REVERSE, BOTH } way = attr_choice(l, node, "direction", "forward reverse bidirectional");
    int batch_first = attr_int(l, node, "layout", 0) != 0, count = way == BOTH ? 2 : 1;
    Value x = swap_axes(l, ranked_input(l, node, INPUT, 3, 3), 0, batch_first);
    Value recurrence = ranked_input(l, node, RECURRENCE, 3, 3);
    int64_t size = attr_count(l, node, "hidden_size", size_of(recurrence, is_quantised(node) ? 1 : 2));
    Cell cells[2];
    for (int d = 0; d < 2; d++)
        cells[d] = (Cell){node, size, d, .count = 1, .total = count, .first_is_reverse = d || way == REVERSE};
    read_functions(l, node, cells, count);
    if (count == 2 && may_share_loop(&cells[0], &cells[1]))
        cells[0].count = count--;

    Value outputs[2] = {0}, last_hidden[2], last_cell[2];
    for (int i = 0; i < count; i++) {
        outputs[i] = run_cell(l, &cells[i], x);
        last_hidden[i] = cells[i].hidden;
        last_cell[i] = cells[i].cell;
    }
    set_output(l, node, 1, swap_axes(l, ir_concat(l->ir, last_hidden, count, 0), 0, batch_first));
    if (l->row->variant == LSTM)
        set_output(l, node, 2, swap_axes(l, ir_concat(l->ir, last_cell, count, 0), 0, batch_first));
    return outputs[0] ? move_axis(l, ir_concat(l->ir, outputs, count, 1), 2, batch_first ? 0 : 2) : NULL;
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
