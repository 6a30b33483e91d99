/* One function for each type both writes and reads it, so the two cannot disagree. It names the fields that
 * are kept, and the rest come back as zero. An object is numbered where it is first met, and its fields
 * follow. */
#include "engine/codec.h"

#include <string.h>

typedef struct Codec {
    Arena *scratch;
    Text written;
    Table numbers;       /* of the objects that have been written, by their identities */
    const uint8_t *next; /* to be read; NULL while writing */
    Arena *arena;        /* for what is read */
    VEC(void *) objects; /* that have been read */
    Exprs *sizes;
} Codec;

/* ---- Values, arrays and pointers ---- */

static void code_bytes(Codec *c, void *data, size_t size)
{
    if (!c->next) {
        text_append(&c->written, data, size);
        return;
    }
    memcpy(data, c->next, size);
    c->next += size;
}

static void *pointer_in(const void *field)
{
    void *pointer;
    memcpy(&pointer, field, sizeof pointer);
    return pointer;
}

/* The items of an array, which are still to be coded. */
static void *code_array(Codec *c, void *field, int count, size_t size)
{
    if (c->next)
        memcpy(field, &(void *){arena_alloc(c->arena, (size_t)count, size)}, sizeof(void *));
    return pointer_in(field);
}

/* The object, if it is new and so its fields are still to be coded. Those of one identity are kept once. */
static void *code_reference(Codec *c, void *field, size_t size, uint64_t identity)
{
    void *object = pointer_in(field);
    int known = c->next ? c->objects.count : (int)c->numbers.count, number = 0;
    if (!c->next && object) {
        const int *found = table_find(&c->numbers, identity, NULL, NULL);
        number = found ? *found : known + 1;
        if (!found)
            table_add(c->scratch, &c->numbers, identity, COPY_ARRAY(c->scratch, int, &number, 1));
    }
    code_bytes(c, &number, sizeof number);
    if (c->next && number > known) {
        object = size ? arena_alloc(c->arena, 1, size) : NULL;
        PUSH(c->scratch, c->objects, object);
    } else if (c->next && number > 0) {
        object = c->objects.at[number - 1];
    }
    if (c->next)
        memcpy(field, &object, sizeof object);
    return number > known ? (size ? object : field) : NULL;
}

#define VALUE(c, field) code_bytes(c, &(field), sizeof(field))
#define OBJECT(c, field) code_reference(c, &(field), sizeof *(field), hash_mix(0, (uintptr_t)(field)))
#define ARRAY(c, field, count) code_array(c, &(field), count, sizeof *(field))
#define EACH(c, vec) \
    for (int i = (VALUE(c, (vec).count), ARRAY(c, (vec).at, (vec).count), 0); i < (vec).count; i++)

static void code_string(Codec *c, const char **string)
{
    if (!code_reference(c, string, 0, *string ? hash_string(*string) : 0))
        return;
    size_t size = strlen(c->next ? (const char *)c->next : *string) + 1;
    code_bytes(c, ARRAY(c, *string, (int)size), size);
    if (c->next)
        c->objects.at[c->objects.count - 1] = (void *)*string;
}

/* ---- Sizes ---- */

static void code_expr(Codec *c, Expr *field)
{
    ExprNode *e = OBJECT(c, *field);
    if (!e)
        return;
    if (c->next)
        e->owner = c->sizes;
    VALUE(c, e->kind), VALUE(c, e->id), VALUE(c, e->constant), VALUE(c, e->term_count);
    VALUE(c, e->vars), VALUE(c, e->symbolic), VALUE(c, e->present), VALUE(c, e->least), VALUE(c, e->most);
    code_expr(c, &e->a);
    code_expr(c, &e->b);
    Term *terms = ARRAY(c, e->terms, e->term_count);
    for (int i = 0; i < e->term_count; i++) {
        VALUE(c, terms[i].scale);
        code_expr(c, &terms[i].atom);
    }
}

static void code_dimension(Codec *c, Dimension *extents)
{
    EACH (c, *extents)
        code_expr(c, (Expr *)&extents->at[i]);
}

static void code_shape(Codec *c, Shape *shape)
{
    VALUE(c, shape->rank);
    for (int axis = 0; axis < shape->rank; axis++)
        code_expr(c, &shape->dims[axis]);
}

static void code_declared(Codec *c, Declared **field, int count)
{
    Declared *values = ARRAY(c, *field, count);
    for (int i = 0; i < count; i++) {
        VALUE(c, values[i].type);
        code_shape(c, &values[i].shape);
    }
}

/* ---- Nodes ---- */

/* A plan asks of a node only what kind of thing it is, and how large it or its first input is. */
typedef enum Depth { ALONE = 1, WITH_INPUT, WHOLE } Depth;

static void code_view(Codec *c, const View **field)
{
    View *view = OBJECT(c, *field);
    if (!view)
        return;
    VALUE(c, view->fill), VALUE(c, view->guard_count);
    for (int axis = 0; axis < MAX_RANK; axis++)
        code_expr(c, &view->index.at[axis]);
    Expr *guards = ARRAY(c, view->guards, view->guard_count);
    for (int i = 0; i < view->guard_count; i++)
        code_expr(c, &guards[i]);
}

static void code_data(Codec *c, const void **field, int64_t bytes)
{
    if (bytes || c->next)
        code_bytes(c, code_array(c, field, 1, (size_t)bytes), (size_t)bytes);
}

static void code_node(Codec *c, const Prim **field, Depth depth)
{
    Prim *node = code_reference(c, field, sizeof *node, hash_mix(depth, (uintptr_t)*field));
    if (!node)
        return;
    VALUE(c, node->kind), VALUE(c, node->type), VALUE(c, node->op), VALUE(c, node->number);
    code_shape(c, &node->shape);
    if (depth == WITH_INPUT)
        code_node(c, ARRAY(c, node->inputs, 1), ALONE);
    if (depth != WHOLE)
        return;
    VALUE(c, node->id), VALUE(c, node->facts.varies), VALUE(c, node->input_count);
    const Prim **inputs = ARRAY(c, node->inputs, node->input_count);
    for (int i = 0; i < node->input_count; i++)
        code_node(c, &inputs[i], WHOLE);
    code_view(c, &node->view);
    if (node->kind == PRIM_CONSTANT)
        code_data(c, &node->data, prim_bytes(node));
}

/* ---- Plans ---- */

static void code_origin(Codec *c, const Origin **field)
{
    Origin *origin = OBJECT(c, *field);
    if (!origin)
        return;
    code_string(c, &origin->name);
    code_string(c, &origin->op);
}

static void code_buffer(Codec *c, const Plan *plan, Buffer **field)
{
    Buffer *buffer = OBJECT(c, *field);
    if (!buffer)
        return;
    int growth = buffer->growth ? (int)(buffer->growth - plan->growths.at) : -1;
    VALUE(c, buffer->kind), VALUE(c, buffer->id), VALUE(c, buffer->type), VALUE(c, buffer->number);
    VALUE(c, buffer->key), VALUE(c, growth);
    code_shape(c, &buffer->shape);
    if (growth >= 0)
        buffer->growth = &plan->growths.at[growth];
}

static void code_repeat(Codec *c, const Plan *plan, const Repeat **field)
{
    Repeat *repeat = OBJECT(c, *field);
    if (!repeat)
        return;
    VALUE(c, repeat->is_kernel);
    code_repeat(c, plan, &repeat->outer);
    code_origin(c, &repeat->origin);
    code_buffer(c, plan, (Buffer **)&repeat->condition);
    Expr *extents[] = {&repeat->passes, &repeat->counter, &repeat->start, &repeat->stride};
    for (int i = 0; i < COUNT_OF(extents); i++)
        code_expr(c, extents[i]);
}

static void code_step(Codec *c, const Plan *plan, Step **field)
{
    Step *step = OBJECT(c, *field);
    if (!step)
        return;
    VALUE(c, step->checks), VALUE(c, step->ranged), VALUE(c, step->wide), VALUE(c, step->group_size);
    VALUE(c, step->cooperative), VALUE(c, step->watchdog), VALUE(c, step->needs), VALUE(c, step->entry);
    code_step(c, plan, (Step **)&step->convoy);
    code_string(c, &step->name);
    if (!step->convoy)
        code_string(c, &step->source);
    code_repeat(c, plan, &step->repeat);
    code_expr(c, &step->condition);
    code_expr(c, &step->items);
    EACH (c, step->sizes)
        code_expr(c, &step->sizes.at[i]);
    EACH (c, step->work)
        code_node(c, &step->work.at[i], WITH_INPUT);
    EACH (c, step->arguments) {
        VALUE(c, step->arguments.at[i].written), VALUE(c, step->arguments.at[i].image);
        code_buffer(c, plan, &step->arguments.at[i].buffer);
    }
}

/* Without the steps at load, whose work is done. */
static void code_plan(Codec *c, Plan **field)
{
    Plan *plan = OBJECT(c, *field), runs;
    if (!plan)
        return;
    if (c->next) {
        plan->arena = c->arena;
        plan->sizes = c->sizes;
    } else {
        for (runs = *plan, plan = &runs; runs.steps.count && runs.steps.at[0]->at_load; runs.steps.count--)
            runs.steps.at++;
    }
    VALUE(c, plan->target);
    EACH (c, plan->growths) {
        Growth *growth = &plan->growths.at[i];
        VALUE(c, growth->output);
        code_node(c, &growth->past, ALONE);
        code_node(c, &growth->whole, ALONE);
        code_expr(c, &growth->pitch);
    }
    EACH (c, plan->checks) {
        VALUE(c, plan->checks.at[i].wraps);
        code_origin(c, &plan->checks.at[i].origin);
        code_expr(c, &plan->checks.at[i].extent);
    }
    EACH (c, plan->buffers)
        code_buffer(c, plan, &plan->buffers.at[i]);
    EACH (c, plan->outputs)
        code_buffer(c, plan, &plan->outputs.at[i]);
    EACH (c, plan->steps)
        code_step(c, plan, &plan->steps.at[i]);
}

/* ---- Variants ---- */

static void code_host_graph(Codec *c, Ir **field)
{
    Ir *ir = OBJECT(c, *field);
    EACH (c, ir->nodes)
        code_node(c, (const Prim **)&ir->nodes.at[i], WHOLE);
    EACH (c, ir->outputs)
        code_node(c, (const Prim **)&ir->outputs.at[i], WHOLE);
}

static void code_stage(Codec *c, Stage **field)
{
    Stage *stage = OBJECT(c, *field);
    Segment *segment = OBJECT(c, stage->segment);
    VALUE(c, segment->on_host), VALUE(c, segment->key), VALUE(c, segment->slot), VALUE(c, segment->type);
    VALUE(c, segment->count), VALUE(c, segment->dim_count);
    if (c->next) /* it has the addresses of another process in it, so it must equal no key of this one's */
        segment->key = ~segment->key;
    if (segment->on_host)
        code_host_graph(c, &segment->ir);
    EACH (c, segment->inputs)
        VALUE(c, segment->inputs.at[i]);
    EACH (c, segment->outputs)
        VALUE(c, segment->outputs.at[i]);
    code_data(c, &segment->value, type_bytes(segment->type, segment->count));
    Expr *dims = ARRAY(c, segment->dims, segment->count);
    for (int i = 0; i < segment->count; i++)
        code_expr(c, &dims[i]);
    ARRAY(c, stage->tensors, segment->inputs.count + segment->outputs.count);
    code_plan(c, &stage->part.plan);
}

static void code_variant(Codec *c, Variant *variant, const Graph *graph, bool *draws, Plan **last)
{
    Signature *signature = &variant->signature;
    VALUE(c, *draws), VALUE(c, signature->input_dims);
    EACH (c, c->sizes->dims)
        code_dimension(c, &c->sizes->dims.at[i]);
    code_declared(c, &signature->inputs, graph->inputs.count);
    code_declared(c, &signature->outputs, graph->outputs.count);
    EACH (c, variant->stages)
        code_stage(c, &variant->stages.at[i]);
    code_plan(c, last);
}

Text variant_encode(Arena *arena, Variant *variant, const Graph *graph, bool draws)
{
    Codec c = {.scratch = arena, .written.arena = arena, .sizes = variant->signature.sizes};
    code_variant(&c, variant, graph, &draws, &variant->last.plan);
    return c.written;
}

Plan *variant_decode(Variant *variant, Arena *scratch, const uint8_t **bytes, const Graph *graph, bool *draws)
{
    Plan *last = NULL;
    variant->signature.sizes = NEW(&variant->arena, Exprs);
    Codec c = {
        .scratch = scratch, .next = *bytes, .arena = &variant->arena, .sizes = variant->signature.sizes};
    code_variant(&c, variant, graph, draws, &last);
    *bytes = c.next;
    return last;
}
