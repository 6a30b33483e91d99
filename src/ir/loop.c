#include "ir/loop.h"

/* What a node depends on. */
enum { ON_PASS = 1, ON_STATE = 2, ON_CALL = 4 };

/* An input of the model has a number from 0. */
static bool is_placeholder(const Prim *node)
{
    return node->kind == PRIM_INPUT && node->number < 0;
}

static Prim *placeholder(Ir *ir, Type type, const Shape *shape)
{
    return ir_input(ir, -1 - ir->nodes.count, type, shape);
}

static bool is_in_line(const Draft *loop)
{
    return !is_placeholder(loop->pass);
}

Shape loop_stacked_shape(Expr count, const Shape *entry)
{
    Shape shape = {entry->rank + 1, {count}};
    for (int axis = 0; axis < entry->rank; axis++)
        shape.dims[axis + 1] = entry->dims[axis];
    return shape;
}

/* The coordinates of an entry, among those of a stack. */
static Index entry_coordinates(Exprs *x, const Shape *entry)
{
    Index index = {0};
    for (int axis = 0; axis < entry->rank; axis++)
        index.at[axis] = expr_var(x, axis + 1, entry->dims[axis]);
    return index;
}

/* A stack that has the node for every pass. */
static Prim *repeated(const Draft *loop, Prim *node)
{
    Shape shape = loop_stacked_shape(loop->passes, &node->shape);
    if (is_in_line(loop))
        return ir_reshape(loop->ir, node, &shape);
    return ir_view(loop->ir, node, &shape,
                   &(View){.index = entry_coordinates(loop->ir->exprs, &node->shape)});
}

/* ---- Building ---- */

Draft *loop_begin(Ir *ir, Expr passes)
{
    Draft *loop = NEW(ir->arena, Draft);
    *loop = (Draft){.ir = ir, .passes = passes, .first = ir->nodes.count};
    loop->pass = expr_is(passes, 1) ? ir_scalar(ir, FUSECL_INT64, (Scalar){0})
                                    : placeholder(ir, FUSECL_INT64, &(Shape){0});
    return loop;
}

Prim *loop_add_state(Draft *loop, Prim *first)
{
    Prim *state = is_in_line(loop) ? first : placeholder(loop->ir, first->type, &first->shape);
    PUSH(loop->ir->arena, loop->first_states, first);
    PUSH(loop->ir->arena, loop->states, state);
    return state;
}

Prim *loop_add_sequence(Draft *loop, Prim *sequence)
{
    Shape shape = {.rank = sequence->shape.rank - 1};
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = sequence->shape.dims[axis + 1];
    Prim *element = is_in_line(loop) ? ir_reshape(loop->ir, sequence, &shape)
                                     : placeholder(loop->ir, sequence->type, &shape);
    PUSH(loop->ir->arena, loop->sequences, sequence);
    PUSH(loop->ir->arena, loop->elements, element);
    return element;
}

void loop_add_next(Draft *loop, Prim *next)
{
    PUSH(loop->ir->arena, loop->next_states, next);
}

void loop_add_entry(Draft *loop, Prim *entry)
{
    PUSH(loop->ir->arena, loop->entries, entry);
}

/* ---- What changes from pass to pass ---- */

typedef struct Cutter {
    Draft *loop;
    Arena *scratch;
    int count;         /* of the nodes, when the body was complete */
    unsigned *depends; /* by id, from the loop's first */
    Prim **stacks;     /* likewise: the node's values in all passes, if they have been asked for */
} Cutter;

static unsigned dependence(const Cutter *c, const Prim *node)
{
    return node->id < c->loop->first ? 0 : c->depends[node->id - c->loop->first];
}

static Cutter survey(const Draft *loop)
{
    const Ir *ir = loop->ir;
    Cutter c = {(Draft *)loop, arena_child(ir->arena), ir->nodes.count, NULL, NULL};
    exprs_spend(ir->exprs, c.count - loop->first);
    c.depends = NEW_ARRAY(c.scratch, unsigned, c.count - loop->first);
    c.stacks = NEW_ARRAY(c.scratch, Prim *, c.count - loop->first);
    for (int i = 0; i < loop->states.count; i++)
        if (is_placeholder(loop->states.at[i]) && loop->states.at[i]->id >= loop->first)
            c.depends[loop->states.at[i]->id - loop->first] = ON_STATE;
    for (int id = loop->first; id < c.count; id++) {
        const Prim *node = ir->nodes.at[id];
        unsigned *depends = &c.depends[id - loop->first];
        *depends |= is_placeholder(node) ? ON_PASS : 0;
        for (int i = 0; i < node->input_count; i++)
            *depends |= dependence(&c, node->inputs[i]);
        *depends |= *depends && node->call ? ON_CALL : 0;
    }
    return c;
}

bool loop_varies(const Draft *loop, const Prim *node)
{
    Cutter c = survey(loop);
    bool varies = dependence(&c, node);
    arena_free(c.scratch);
    return varies;
}

/* ---- Products that no state feeds are taken for all passes at once ---- */

static Index after_pass(Expr pass, const Index *index)
{
    Index longer = {{pass}};
    for (int axis = 1; axis < MAX_RANK; axis++)
        longer.at[axis] = index->at[axis - 1];
    return longer;
}

static View *stacked_view(const Cutter *c, const Prim *node)
{
    Ir *ir = c->loop->ir;
    const View *view = node->view;
    Index own = entry_coordinates(ir->exprs, &node->shape);
    Expr pass = expr_var(ir->exprs, 0, c->loop->passes),
         *guards = NEW_ARRAY(ir->arena, Expr, view->guard_count);
    for (int i = 0; i < view->guard_count; i++)
        guards[i] = expr_substitute(ir->exprs, view->guards[i], own.at, MAX_RANK);
    View stacked = {index_substitute(ir->exprs, &view->index, &own), guards, view->guard_count, view->fill,
                    NULL};
    if (dependence(c, node->inputs[0]))
        stacked.index = after_pass(pass, &stacked.index);
    if (dependence(c, node->inputs[0]) && view->inverse) {
        Index source = entry_coordinates(ir->exprs, &node->inputs[0]->shape);
        Index inverse = index_substitute(ir->exprs, view->inverse, &source);
        inverse = after_pass(pass, &inverse);
        stacked.inverse = COPY_ARRAY(ir->arena, Index, &inverse, 1);
    }
    return COPY_ARRAY(ir->arena, View, &stacked, 1);
}

/* NULL if an input has no stack, or if this one might take too much memory. */
static Prim *stack_of(const Cutter *c, const Prim *node)
{
    enum { MAX_ENTRY = 1 << 14 };
    if (node->shape.rank == MAX_RANK || (!prim_is_view(node) && shape_typical(&node->shape) > MAX_ENTRY))
        return NULL;
    Prim **inputs = NEW_ARRAY(c->scratch, Prim *, node->input_count), copy = *node;
    for (int i = 0; i < node->input_count; i++) {
        Prim *input = node->inputs[i];
        inputs[i] = dependence(c, input)            ? c->stacks[input->id - c->loop->first]
                    : node->kind == PRIM_VIEW && !i ? input
                    : input->shape.rank < MAX_RANK  ? repeated(c->loop, input)
                                                    : NULL;
        if (!inputs[i])
            return NULL;
    }
    copy.shape = loop_stacked_shape(c->loop->passes, &node->shape);
    copy.number += node->kind == PRIM_CONCAT;
    copy.view = node->view ? stacked_view(c, node) : NULL;
    return ir_rebuild(c->loop->ir, &copy, inputs);
}

/* Stacks are only nodes, and those that nothing reads are dead. */
static void find_stacks(const Cutter *c)
{
    const Draft *loop = c->loop;
    Ir *ir = loop->ir;
    const Origin *origin = ir->origin;
    c->stacks[loop->pass->id - loop->first] =
        ir_iota(ir, &(Shape){1, {loop->passes}}, expr_var(ir->exprs, 0, loop->passes));
    for (int i = 0; i < loop->elements.count; i++)
        if (is_placeholder(loop->elements.at[i]))
            c->stacks[loop->elements.at[i]->id - loop->first] = loop->sequences.at[i];
    for (int id = loop->first; id < c->count; id++)
        if (dependence(c, ir->nodes.at[id]) == ON_PASS && !is_placeholder(ir->nodes.at[id]))
            c->stacks[id - loop->first] = stack_of(c, ir->nodes.at[id]);
    ir->origin = origin;
}

/* ---- Cutting the body out ---- */

typedef enum Role { UNUSED, INSIDE, SEQUENCE, INVARIANT } Role;

/* Views are free. Constants must be seen as such if they are to be packed, and decoded by their readers. */
static Role role_of(const Cutter *c, const Prim *node)
{
    if (dependence(c, node)) {
        bool is_given = node->kind == PRIM_CONTRACT || (is_placeholder(node) && node != c->loop->pass);
        return is_given && c->stacks[node->id - c->loop->first] ? SEQUENCE : INSIDE;
    }
    bool is_weight = node->facts.known && !shape_is_free(&node->shape);
    return is_weight || prim_is_view(node) || node->kind == PRIM_IOTA ? INSIDE : INVARIANT;
}

static const Role *find_roles(const Cutter *c, const Prims *outputs)
{
    Prim *const *nodes = c->loop->ir->nodes.at;
    Role *roles = NEW_ARRAY(c->scratch, Role, c->count);
    for (int k = 0; k < outputs->count; k++)
        roles[outputs->at[k]->id] = INSIDE;
    for (int id = c->count - 1; id >= 0; id--) {
        roles[id] = roles[id] ? role_of(c, nodes[id]) : UNUSED;
        for (int i = 0; roles[id] == INSIDE && i < nodes[id]->input_count; i++)
            roles[nodes[id]->inputs[i]->id] = INSIDE;
    }
    return roles;
}

/* Gives `copy` these outputs of `ir`. The nodes that have images already are not copied. */
static void copy_nodes(Ir *copy, const Ir *ir, Prim **images, Prim *const *outputs, int count)
{
    Arena *scratch = arena_child(copy->arena);
    bool *wanted = NEW_ARRAY(scratch, bool, ir->nodes.count);
    for (int k = 0; k < count; k++)
        wanted[outputs[k]->id] = true;
    for (int id = ir->nodes.count - 1; id >= 0; id--)
        for (int i = 0; wanted[id] && !images[id] && i < ir->nodes.at[id]->input_count; i++)
            wanted[ir->nodes.at[id]->inputs[i]->id] = true;
    for (int id = 0; id < ir->nodes.count; id++) {
        const Prim *node = ir->nodes.at[id];
        if (!wanted[id] || images[id])
            continue;
        Prim **inputs = NEW_ARRAY(scratch, Prim *, node->input_count);
        for (int i = 0; i < node->input_count; i++)
            inputs[i] =
                node->call ? ir_stored(copy, images[node->inputs[i]->id]) : images[node->inputs[i]->id];
        images[id] = ir_rebuild(copy, node, inputs);
    }
    for (int k = 0; k < count; k++)
        PUSH(copy->arena, copy->outputs, images[outputs[k]->id]);
    copy->unfused = ir->unfused;
    arena_free(scratch);
}

/* Returns the body's input, for which the call has `operand`. */
static Prim *add_input(Body *body, Prims *operands, const Prim *node, Prim *operand)
{
    Prim *input = ir_input(body->ir, operands->count, node->type, &node->shape);
    PUSH(body->ir->arena, *operands, operand);
    PUSH(body->ir->arena, body->inputs, input);
    return input;
}

static Body *cut_body(const Cutter *c, const Prims *outputs, Prims *operands)
{
    const Draft *loop = c->loop;
    const Ir *outer = loop->ir;
    const Role *roles = find_roles(c, outputs);
    Prim **images = NEW_ARRAY(c->scratch, Prim *, c->count), *const *nodes = outer->nodes.at;
    Body *body = NEW(outer->arena, Body);
    *body = (Body){.ir = ir_create(outer->arena, outer->exprs),
                   .passes = loop->passes,
                   .state_count = loop->states.count,
                   .conditional = loop->conditional};
    for (int i = 0; i < loop->states.count; i++)
        images[loop->states.at[i]->id] =
            add_input(body, operands, loop->states.at[i], loop->first_states.at[i]);
    for (int id = loop->first; id < c->count; id++)
        if (roles[id] == SEQUENCE)
            images[id] = add_input(body, operands, nodes[id], c->stacks[id - loop->first]);
    body->sequence_count = operands->count - body->state_count;
    for (int id = 0; id < c->count; id++)
        if (roles[id] == INVARIANT)
            images[id] = add_input(body, operands, nodes[id], nodes[id]);
    images[loop->pass->id] = body->pass = ir_input(body->ir, operands->count, FUSECL_INT64, &(Shape){0});
    copy_nodes(body->ir, outer, images, outputs->at, outputs->count);
    return body;
}

static Prim *call_body(const Draft *loop, const Body *body, const Prims *operands)
{
    Arena *arena = loop->ir->arena;
    Call call = {.body = body, .result_count = body->ir->outputs.count};
    call.result_bytes = NEW_ARRAY(arena, int64_t, call.result_count); /* see splice_body */
    const uint64_t facts[] = {body->passes->hash, (uint64_t)body->state_count, (uint64_t)body->sequence_count,
                              body->conditional};
    call.key = hash_bytes(0, facts, sizeof facts);
    for (int k = 0; k < call.result_count; k++)
        call.key = hash_mix(call.key, body->ir->outputs.at[k]->hash);
    return ir_call(loop->ir, COPY_ARRAY(arena, Call, &call, 1), operands->at, operands->count);
}

Prim **loop_end(Draft *loop)
{
    Ir *ir = loop->ir;
    Prims outputs = {0}, operands = {0};
    int states = loop->states.count, count = states + loop->entries.count;
    Prim **results = NEW_ARRAY(ir->arena, Prim *, count);
    Shape *shapes = NEW_ARRAY(ir->arena, Shape, count);
    for (int k = 0; k < count; k++) {
        PUSH(ir->arena, outputs, k < states ? loop->next_states.at[k] : loop->entries.at[k - states]);
        shapes[k] =
            k < states ? outputs.at[k]->shape : loop_stacked_shape(loop->passes, &outputs.at[k]->shape);
    }
    if (is_in_line(loop) || expr_is(loop->passes, 0)) {
        for (int k = 0; k < count; k++)
            results[k] = k >= states        ? repeated(loop, outputs.at[k])
                         : is_in_line(loop) ? outputs.at[k]
                                            : loop->first_states.at[k];
        return results;
    }

    Cutter c = survey(loop);
    exprs_spend(ir->exprs, c.count / 4);
    if (!loop->conditional)
        find_stacks(&c);
    const Body *body = cut_body(&c, &outputs, &operands);
    arena_free(c.scratch);
    Prim *call = call_body(loop, body, &operands);
    for (int k = 0; k < count; k++)
        results[k] = ir_result(ir, call, k, outputs.at[k]->type, &shapes[k]);
    return results;
}

Ir *loop_body_at(const Body *body, Expr pass)
{
    Ir *ir = ir_create(body->ir->arena, body->ir->exprs);
    Prim **images = NEW_ARRAY(ir->arena, Prim *, body->ir->nodes.count);
    images[body->pass->id] = ir_iota(ir, &(Shape){0}, pass);
    copy_nodes(ir, body->ir, images, body->ir->outputs.at, body->ir->outputs.count);
    return ir;
}
