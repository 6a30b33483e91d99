/* Reading a node: its inputs, its attributes, and the lists that may be either. */
#include "lower/operator.h"

/* ---- Inputs and outputs ---- */

bool has_input(const Node *node, int k)
{
    return k >= 0 && k < node->inputs.count && node->inputs.at[k];
}

Type input_type(Lowering *l, const Node *node, int k)
{
    if (!has_input(node, k))
        invalid(l, "input %d is missing", k);
    return edge_type(l, node->inputs.at[k]);
}

Value raw_input(Lowering *l, const Node *node, int k)
{
    Type type = input_type(l, node, k);
    return decode(l, lower_edge(l, node->inputs.at[k]), type);
}

Value input(Lowering *l, const Node *node, int k)
{
    Value x = raw_input(l, node, k), exact = halves_exact(l, node->inputs.at[k]);
    return exact ? exact : l->widens ? widened(l, x) : x;
}

Value optional_input(Lowering *l, const Node *node, int k)
{
    return has_input(node, k) ? input(l, node, k) : NULL;
}

Value ranked_input(Lowering *l, const Node *node, int k, int min_rank, int max_rank)
{
    int rank = rank_of(raw_input(l, node, k));
    if (rank < min_rank || rank > max_rank)
        invalid(l, "input %d is %s, but its rank must be at %s %d", k, describe(l, raw_input(l, node, k)),
                rank < min_rank ? "least" : "most", rank < min_rank ? min_rank : max_rank);
    return input(l, node, k);
}

Value scalar_input(Lowering *l, const Node *node, int k)
{
    Value x = input(l, node, k);
    if (!shape_is_single(&x->shape))
        invalid(l, "input %d is %s, but must have one element", k, describe(l, x));
    return ir_reshape(l->ir, x, &(Shape){0});
}

Value index_input(Lowering *l, const Node *node, int k)
{
    Value indices = input(l, node, k);
    if (!op_accepts(OP_SHL, indices->type))
        invalid(l, "input %d is %s, but must hold integers", k, describe(l, indices));
    return cast(l, indices, FUSECL_INT64);
}

bool wants_output(const Lowering *l, const Node *node, int k)
{
    return k < node->outputs.count && node->outputs.at[k] && l->needed[node->outputs.at[k]->id];
}

static bool arrives_as(Lowering *l, const Node *node, int k, Type type)
{
    Type given = has_input(node, k) ? number_type(input_type(l, node, k)) : FUSECL_UNDEFINED;
    return given == type || (l->widens && given == FUSECL_FLOAT16 && type == FUSECL_FLOAT32);
}

void set_output_codes(Lowering *l, const Node *node, int k, Value codes, Type type)
{
    if (!wants_output(l, node, k))
        return;
    int64_t dims[MAX_RANK] = {0};
    for (int axis = 0; axis < rank_of(codes); axis++)
        dims[axis] = dim_of(codes, axis)->present;
    dims_count(l->arena->trap, FUSECL_UNSUPPORTED, rank_of(codes), dims);
    edge_assign(l, node->outputs.at[k],
                l->options->no_fuse && !codes->facts.known ? ir_stored(l->ir, codes) : codes, type);
}

void set_output(Lowering *l, const Node *node, int k, Value value)
{
    int like = 0;
    while (like < node->inputs.count && !arrives_as(l, node, like, value->type))
        like++;
    Type type = has_input(node, like) ? input_type(l, node, like) : value->type;
    set_output_as(l, node, k, value, type);
    if (wants_output(l, node, k) && type != value->type &&
        (type == FUSECL_FLOAT16 || type == FUSECL_BFLOAT16))
        halves_keep_exact(l, node->outputs.at[k], value);
}

void set_output_as(Lowering *l, const Node *node, int k, Value value, Type type)
{
    if (wants_output(l, node, k))
        set_output_codes(l, node, k, encode(l, value, type, (Rounding){0}), type);
}

/* ---- Attributes ---- */

const Attribute *attr(Lowering *l, const Node *node, const char *name, AttributeKind kind)
{
    static const char *const KINDS[] = {"integers", "floats", "strings", "a tensor", "a graph"};
    const Attribute *attribute = node_attribute(node, name);
    if (attribute && attribute->kind != kind && (attribute->count || kind >= ATTRIBUTE_TENSOR))
        invalid(l, "the attribute '%s' must hold %s, not %s", name, KINDS[kind], KINDS[attribute->kind]);
    return attribute;
}

static const Attribute *single(Lowering *l, const Node *node, const char *name, AttributeKind kind)
{
    const Attribute *attribute = attr(l, node, name, kind);
    if (attribute && attribute->count != 1)
        invalid(l, "the attribute '%s' must have one value, not %d", name, attribute->count);
    return attribute;
}

int64_t attr_int(Lowering *l, const Node *node, const char *name, int64_t otherwise)
{
    const Attribute *attribute = single(l, node, name, ATTRIBUTE_INTS);
    return attribute ? attribute->ints[0] : otherwise;
}

int64_t attr_count(Lowering *l, const Node *node, const char *name, int64_t otherwise)
{
    int64_t count = attr_int(l, node, name, otherwise);
    if (count < 1 || count > INT32_MAX)
        invalid(l, "the attribute '%s' must be given, from 1 to %d", name, INT32_MAX);
    return count;
}

float attr_float(Lowering *l, const Node *node, const char *name, float otherwise)
{
    const Attribute *attribute = single(l, node, name, ATTRIBUTE_FLOATS);
    return attribute ? attribute->floats[0] : otherwise;
}

const char *attr_string(Lowering *l, const Node *node, const char *name, const char *otherwise)
{
    const Attribute *attribute = single(l, node, name, ATTRIBUTE_STRINGS);
    return attribute ? attribute->strings[0] : otherwise;
}

int attr_choice(Lowering *l, const Node *node, const char *name, const char *choices)
{
    const char *choice = attr_string(l, node, name, "");
    int position = *choice ? word_position(choices, choice) : 0;
    if (position < 0)
        unsupported(l, "the attribute '%s' is '%.64s', but must be one of: %s", name, choice, choices);
    return position;
}

Type attr_type(Lowering *l, const Node *node, const char *name, Type otherwise)
{
    int64_t number = attr_int(l, node, name, FUSECL_UNDEFINED);
    Type type = !number ? otherwise : number > 0 && number <= FUSECL_INT2 ? (Type)number : FUSECL_UNDEFINED;
    if (number > FUSECL_INT2)
        unsupported(l, "the attribute '%s' names type %" PRId64 ", which is not supported", name, number);
    if (!type)
        invalid(l, "the attribute '%s' must name a type", name);
    if (!fusecl_type_bits(type))
        unsupported(l, "tensors of %s are not supported", fusecl_type_name(type));
    return type;
}

const Graph *attr_graph(Lowering *l, const Node *node, const char *name, int inputs, int outputs)
{
    const Attribute *attribute = attr(l, node, name, ATTRIBUTE_GRAPH);
    if (!attribute)
        invalid(l, "'%s' is missing", name);
    const Graph *graph = attribute->graph;
    if (graph->inputs.count != inputs || graph->outputs.count != outputs)
        invalid(l, "'%s' has %d inputs and %d outputs, but must have %d and %d", name, graph->inputs.count,
                graph->outputs.count, inputs, outputs);
    return graph;
}

int attr_axis(Lowering *l, const Node *node, int64_t otherwise, int rank)
{
    return checked_axis(l, attr_int(l, node, "axis", otherwise), rank);
}

/* ---- Shapes, axes and bounds ---- */

static Value list_input(Lowering *l, const Node *node, int k, const char *name)
{
    Value x = raw_input(l, node, k);
    if (shape_fix_count(&x->shape) > MAX_LIST)
        unsupported(l, "'%s' is %s, past the limit of %d entries", name, describe(l, x), MAX_LIST);
    return x;
}

Expr known_extent(Lowering *l, const Node *node, int k, const char *name)
{
    Value x = list_input(l, node, k, name);
    if (!shape_is_single(&x->shape))
        invalid(l, "'%s' is %s, but must have one element", name, describe(l, x));
    return extent_at(l, cast(l, x, FUSECL_INT64), 0);
}

const double *known_numbers(Lowering *l, const Node *node, int k, const char *name, int count)
{
    Value x = list_input(l, node, k, name);
    if (shape_fix_count(&x->shape) != count)
        invalid(l, "'%s' is %s, but must have %d elements", name, describe(l, x), count);
    return COPY_ARRAY(l->arena, double, ir_fold(l->ir, cast(l, lower_read(l, x), FUSECL_FLOAT64)), count);
}

Extents extents(Lowering *l, const Node *node, const char *name, int k)
{
    const Attribute *attribute = attr(l, node, name, ATTRIBUTE_INTS);
    if (!attribute && !has_input(node, k))
        return (Extents){0};
    Value x = attribute ? NULL : list_input(l, node, k, name);
    if (x && (type_is_float(x->type) || rank_of(x) > 1))
        invalid(l, "'%s' is %s, but must be a list of integers", name, describe(l, x));
    int count = x ? (int)shape_fix_count(&x->shape) : attribute->count;
    Expr *at = NEW_ARRAY(l->arena, Expr, count);
    for (int i = 0; i < count; i++)
        at[i] = x ? extent_at(l, x, i) : number(l, attribute->ints[i]);
    return (Extents){.given = true, .count = count, .at = at};
}

Extents required_extents(Lowering *l, const Node *node, const char *name, int k)
{
    Extents list = extents(l, node, name, k);
    if (!list.given)
        invalid(l, "'%s' is missing", name);
    return list;
}

Shape shape_from(Lowering *l, Extents dims)
{
    Shape shape = {0};
    for (int axis = 0; axis < dims.count; axis++) {
        if (size_negative(dims.at[axis]))
            invalid(l, "the shape has a dimension of %" PRId64, dims.at[axis]->present);
        append_dim(l, &shape, dims.at[axis]);
    }
    return shape;
}

int checked_axis(Lowering *l, int64_t axis, int rank)
{
    if (axis < -rank || axis >= rank)
        invalid(l, "axis %" PRId64 " is out of range for rank %d", axis, rank);
    return (int)(axis < 0 ? axis + rank : axis);
}

unsigned axis_set(Lowering *l, Extents axes, int rank)
{
    unsigned set = 0;
    check_rank(l, rank);
    for (int i = 0; i < axes.count; i++) {
        int axis = checked_axis(l, size_fix(axes.at[i]), rank);
        if (set >> axis & 1)
            invalid(l, "axis %d is named twice", axis);
        set |= 1u << axis;
    }
    return set;
}

const int *axis_list(Lowering *l, Extents axes, int count, int rank)
{
    if (axes.given && axes.count != count)
        invalid(l, "it has %d axes, but values for %d", axes.count, count);
    axis_set(l, axes, rank);
    int *list = NEW_ARRAY(l->arena, int, count);
    for (int i = 0; i < count; i++)
        list[i] = checked_axis(l, axes.given ? size_fix(axes.at[i]) : i, rank);
    return list;
}

Value shaped(Lowering *l, Value x, const Shape *shape, const char *name)
{
    if (!shape_matches(&x->shape, shape))
        invalid(l, "%s is %s, but must be %s", name, describe(l, x),
                shape_describe(l->arena, x->type, shape));
    return reshape(l, x, shape);
}
