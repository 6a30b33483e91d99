/* Einsum. Each operand becomes a view with an axis for every label of the equation, and they are multiplied
 * from left to right. A label is summed as soon as nothing further on has it. */
#include "lower/operator.h"

enum { LABELS = 128 }; /* a letter is its own label, and the k-th axis from the end of "..." is k */

typedef struct Subscripts {
    int rank;
    int labels[MAX_RANK];
} Subscripts;

typedef struct Equation {
    int uses[LABELS];
    int axes[LABELS]; /* in `space`, counted from 1 */
    Shape space;
    int dots; /* the most axes that "..." stands for */
} Equation;

static bool is_letter(char c)
{
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

static void add_label(Lowering *l, Subscripts *term, int label)
{
    check_rank(l, term->rank + 1);
    term->labels[term->rank++] = label;
}

/* Reads up to a comma, an arrow or the end. "..." takes what is left of `rank`, or, in the result, all its
 * axes. */
static Subscripts read_term(Lowering *l, Equation *e, const char **text, int rank)
{
    Subscripts term = {0};
    const char *end = *text + strcspn(*text, ",-");
    int letters = 0;
    bool has_dots = false;
    for (const char *c = *text; c < end; c++)
        letters += is_letter(*c);
    for (; *text < end; ++*text)
        if (is_letter(**text)) {
            add_label(l, &term, **text);
        } else if (!has_dots && !strncmp(*text, "...", 3)) {
            int count = rank < 0 ? e->dots : rank - letters;
            for (int k = count - 1; k >= 0; k--)
                add_label(l, &term, k);
            e->dots = count > e->dots ? count : e->dots;
            has_dots = true;
            *text += 2;
        } else if (**text != ' ') {
            invalid(l, "the equation is malformed at '%.20s'", *text);
        }
    if (rank >= 0 && term.rank != rank)
        invalid(l, "the equation has %d subscripts for an input of rank %d", term.rank, rank);
    return term;
}

/* Without an arrow, the result has "..." and then the letters that appear once. */
static Subscripts read_result(Lowering *l, Equation *e, const char *text)
{
    Subscripts result = {0};
    if (!strncmp(text, "->", 2)) {
        text += 2;
        result = read_term(l, e, &text, -1);
    } else {
        for (int k = e->dots - 1; k >= 0; k--)
            add_label(l, &result, k);
        for (int letter = 'A'; letter <= 'z'; letter++)
            if (e->uses[letter] == 1)
                add_label(l, &result, letter);
    }
    if (*text)
        invalid(l, "the equation does not suit the number of inputs, or is malformed at '%.20s'", text);
    return result;
}

static int axis_of(Lowering *l, Equation *e, int label)
{
    if (!e->axes[label]) {
        append_dim(l, &e->space, number(l, 1));
        e->axes[label] = e->space.rank;
    }
    return e->axes[label] - 1;
}

/* A label that is repeated takes a diagonal. */
static Value spread(Lowering *l, Equation *e, const Subscripts *term, Value x)
{
    Shape shape = e->space;
    View view = {0};
    for (int i = 0; i < term->rank; i++)
        shape.dims[axis_of(l, e, term->labels[i])] = dim_of(x, i);
    for (int i = 0; i < term->rank; i++) {
        int axis = axis_of(l, e, term->labels[i]);
        check_dim(l, x, i, shape.dims[axis], "an input with a repeated label");
        view.index.at[i] = expr_var(l->x, axis, shape.dims[axis]);
    }
    return ir_view(l->ir, x, &shape, &view);
}

static unsigned long_axes(Value x)
{
    unsigned axes = 0;
    for (int axis = 0; axis < rank_of(x); axis++)
        axes |= (unsigned)!expr_is(dim_of(x, axis), 1) << axis;
    return axes;
}

/* Sums every axis but the `wanted`, and keeps them all. */
static Value summed_product(Lowering *l, Value a, Value b, unsigned wanted)
{
    a = reduce(l, OP_ADD, a, long_axes(a) & ~long_axes(b) & ~wanted);
    b = reduce(l, OP_ADD, b, long_axes(b) & ~long_axes(a) & ~wanted);
    unsigned summed = long_axes(a) & ~wanted;
    int order[MAX_RANK] = {0}, count = 0;
    for (unsigned last = 0; last < 2; last++)
        for (int axis = 0; axis < rank_of(a); axis++)
            if ((summed >> axis & 1) == last)
                order[count++] = axis;
    if (!summed)
        return mul(l, a, b);
    Value product =
        ir_contract(l->ir, transpose(l, a, order), transpose(l, b, order), __builtin_popcount(summed));
    return insert_axes(l, product, summed);
}

static Value einsum(Lowering *l, const Node *node)
{
    int count = node->inputs.count;
    const char *text = attr_string(l, node, "equation", "");
    Equation e = {0};
    Subscripts *terms = NEW_ARRAY(l->arena, Subscripts, count);
    for (int k = 0; k < count; k++) {
        if (k && *text++ != ',')
            invalid(l, "the equation has fewer terms than its %d inputs", count);
        terms[k] = read_term(l, &e, &text, rank_of(input(l, node, k)));
        for (int i = 0; i < terms[k].rank; i++)
            e.uses[terms[k].labels[i]]++;
    }
    Subscripts result = read_result(l, &e, text);
    for (int i = 0; i < result.rank; i++)
        if (!e.uses[result.labels[i]] || axis_of(l, &e, result.labels[i]) != i)
            invalid(l, "a label of the result is repeated, or is in no input");

    unsigned *wanted = NEW_ARRAY(l->arena, unsigned, count + 1); /* by the result, or by inputs from k on */
    wanted[count] = axis_range(0, result.rank);
    for (int k = count - 1; k >= 0; k--) {
        wanted[k] = wanted[k + 1];
        for (int i = 0; i < terms[k].rank; i++)
            wanted[k] |= 1u << axis_of(l, &e, terms[k].labels[i]);
    }
    Value x = spread(l, &e, &terms[0], input(l, node, 0));
    for (int k = 1; k < count; k++)
        x = summed_product(l, x, spread(l, &e, &terms[k], input(l, node, k)), wanted[k + 1]);
    return ir_reduce(l->ir, OP_ADD, x, axis_range(result.rank, rank_of(x)));
}

static const Operator ROWS[] = {
    {"Einsum", 12, 1, MANY, "equation", einsum, WIDENED, .limits = "12 labels"},
    {0},
};

const OperatorFamily EINSUM_OPERATORS = {"Einstein sums", ROWS};
