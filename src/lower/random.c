/* Random numbers, with no state: each is a hash of a seed, the run's number and its own position. So they
 * fuse like any map, and are the same however often a kernel computes them. */
#include "lower/operator.h"

/* Each bit of the result depends on every bit of `x`, one to one. */
static Value scrambled(Lowering *l, Value x)
{
    static const struct {
        int shift;
        uint32_t factor;
    } ROUNDS[] = {{16, 0x85ebca6b}, {13, 0xc2b2ae35}, {16, 1}}; /* as in MurmurHash3's last step */
    for (int i = 0; i < COUNT_OF(ROUNDS); i++) {
        Value high = ir_map(l->ir, OP_SHR, x, scalar_like(l, x, ROUNDS[i].shift), NULL);
        x = times(l, ir_map(l->ir, OP_XOR, x, high, NULL), ROUNDS[i].factor);
    }
    return x;
}

static Value mixed(Lowering *l, Value hash, Value word)
{
    return scrambled(l, add(l, hash, cast(l, word, FUSECL_UINT32)));
}

static Value mixed_with_number(Lowering *l, Value hash, int64_t number)
{
    return mixed(l, hash, extent_value(l, step_number(l, number), FUSECL_INT64));
}

/* Counts the node's draws, so that other nodes, and the branches that they are in, have no effect on them. */
static int count_draw(Lowering *l, const Node *node)
{
    uint64_t key = hash_mix(0, (uint64_t)node->id);
    int *count = table_find(&l->draw_counts, key, NULL, NULL);
    if (!count)
        table_add(l->arena, &l->draw_counts, key, count = NEW(l->arena, int));
    return (*count)++;
}

/* As in ONNX Runtime, a node's own seed is all that its draws depend on, and nodes that share one draw alike.
 */
static Value draw_key(Lowering *l, const Node *node)
{
    if (!l->options->draws)
        unsupported(l, "random numbers are not supported here");
    *l->options->draws = true;
    Value words = ir_input(l->ir, lower_run_slot(l->model), FUSECL_UINT32,
                           &(Shape){.rank = 1, .dims = {number(l, RUN_WORDS)}});
    Value key;
    if (attr(l, node, "seed", ATTRIBUTE_FLOATS)) {
        float seed = attr_float(l, node, "seed", 0);
        key = mixed(l, scalar(l, FUSECL_UINT32, (uint32_t)hash_bytes(0, &seed, sizeof seed)),
                    pick(l, words, 0, RUN_NUMBER));
    } else {
        key = mixed_with_number(l, pick(l, words, 0, RUN_SEED), node->id);
    }
    return mixed_with_number(l, l->pass ? mixed(l, key, l->pass) : key, count_draw(l, node));
}

/* Floats strictly between 0 and 1. Each call, as in each pass of a loop, draws others. */
static Value draw(Lowering *l, const Node *node, const Shape *shape)
{
    Value key = draw_key(l, node);
    Index own = ir_coordinates(l->x, shape);
    Value position = ir_iota(l->ir, shape, expr_flatten(l->x, shape->rank, shape->dims, own.at));
    Value bits = mixed(l, mixed(l, scrambled(l, key), position), key);
    bits = ir_map(l->ir, OP_SHR, bits, scalar_like(l, bits, 9), NULL);
    return times(l, plus(l, cast(l, bits, FUSECL_FLOAT32), 0.5), 0x1p-23);
}

enum { UNIFORM, NORMAL };

/* The shape and the default type are the input's, if there is one. */
static Value distribution(Lowering *l, const Node *node)
{
    bool like = has_input(node, 0);
    Shape shape = like ? input(l, node, 0)->shape : shape_from(l, required_extents(l, node, "shape", -1));
    Type type = attr_type(l, node, "dtype", like ? input_type(l, node, 0) : FUSECL_FLOAT32);
    if (!type_is_float(type))
        invalid(l, "it cannot draw numbers of %s", fusecl_type_name(type));
    Value x = draw(l, node, &shape);
    if (l->row->variant == NORMAL) { /* Box and Muller's transform */
        Value angle = times(l, draw(l, node, &shape), 2 * acos(-1));
        x = mul(l, square_root(l, times(l, logarithm(l, x), -2)), ir_map(l->ir, OP_COS, angle, NULL, NULL));
        x = plus(l, times(l, x, attr_float(l, node, "scale", 1)), attr_float(l, node, "mean", 0));
    } else {
        double low = attr_float(l, node, "low", 0);
        x = plus(l, times(l, x, attr_float(l, node, "high", 1) - low), low);
    }
    set_output_as(l, node, 0, x, type);
    return NULL;
}

static Value bernoulli(Lowering *l, const Node *node)
{
    Value chance = cast(l, input(l, node, 0), FUSECL_FLOAT32);
    set_output_as(l, node, 0, less(l, draw(l, node, &chance->shape), chance),
                  attr_type(l, node, "dtype", input_type(l, node, 0)));
    return NULL;
}

/* The class whose logit is largest, once Gumbel's noise has been added to each. */
static Value multinomial(Lowering *l, const Node *node)
{
    Value logits = insert_axes(l, cast(l, ranked_input(l, node, 0, 2, 2), FUSECL_FLOAT32), 1u << 1);
    Shape shape = logits->shape;
    shape.dims[1] = number(l, attr_count(l, node, "sample_size", 1));
    Value noisy = sub(l, logits, logarithm(l, negate(l, logarithm(l, draw(l, node, &shape)))));
    set_output_as(l, node, 0, remove_axes(l, position_of_extreme(l, OP_MAX, noisy, 2, false), 1u << 2),
                  attr_type(l, node, "dtype", FUSECL_INT32));
    return NULL;
}

static const Operator ROWS[] = {
    {"Bernoulli", 15, 1, 1, "dtype seed", bernoulli, .types = FLOATS},
    {"Multinomial", 7, 1, 1, "dtype sample_size seed", multinomial, .types = FLOATS},
    {"RandomNormal", 1, 0, 0, "dtype mean scale seed shape", distribution, .variant = NORMAL},
    {"RandomNormalLike", 1, 1, 1, "dtype mean scale seed", distribution, .variant = NORMAL},
    {"RandomUniform", 1, 0, 0, "dtype high low seed shape", distribution, .variant = UNIFORM},
    {"RandomUniformLike", 1, 1, 1, "dtype high low seed", distribution, .variant = UNIFORM},
    {0},
};

const OperatorFamily RANDOM_OPERATORS = {"Random numbers", ROWS};
