/* What every part of lowering may use: the limit on work, origins, and words for messages. */
#include "lower/operator.h"

enum { MAX_WORK = 250000 };

void lower_count_work(Lowering *l, int64_t nodes)
{
    l->work += nodes;
    if (l->work > MAX_WORK)
        unsupported(l, "with the copies of its loops' bodies, the model has more than the limit of %d nodes",
                    MAX_WORK);
}

Origin *lower_origin(Lowering *l, const Node *node)
{
    if (!l->origins)
        l->origins = NEW_ARRAY(l->arena, Origin, l->model->node_count);
    Origin *origin = &l->origins[node->id];
    if (origin->name)
        return origin;
    size_t *operands = NEW_ARRAY(l->arena, size_t, node->inputs.count);
    *origin = (Origin){.name = node->name, .op = node->op, .index = (size_t)node->id, .operands = operands};
    for (int k = 0; k < node->inputs.count; k++)
        if (node->inputs.at[k] && node->inputs.at[k]->producer)
            operands[origin->operand_count++] = (size_t)node->inputs.at[k]->producer->id;
    return origin;
}

const char *describe(Lowering *l, Value x)
{
    return shape_describe(l->arena, x->type, &x->shape);
}

int word_position(const char *words, const char *word)
{
    for (int position = 0; *words; position++) {
        size_t length = strcspn(words, " ");
        if (length == strlen(word) && !strncmp(words, word, length))
            return position;
        words += length + (words[length] == ' ');
    }
    return -1;
}

void check_dim(Lowering *l, Value x, int axis, Expr dim, const char *name)
{
    if (axis >= rank_of(x) || !size_equal(dim_of(x, axis), dim))
        invalid(l, "%s is %s, but must have %" PRId64 " elements along axis %d", name, describe(l, x),
                dim->present, axis);
}

void check_size(Lowering *l, Value x, int axis, int64_t size, const char *name)
{
    check_dim(l, x, axis, number(l, size), name);
}
