/* Products of bytes. A word holds four positions of the sum, and a dot instruction multiplies two words.
 *
 * Without VNNI, an x86 processor adds the products of neighbouring bytes in 16 bits, and needs a second
 * multiplication to add two of those. So such pairs are added to one another for as long as they cannot
 * overflow, which for 4-bit weights is a whole block. */
#include "base/arith.h"
#include "codegen/operands.h"

/* ---- Words ---- */

static Type word_type(Type bytes)
{
    return type_is_signed(bytes) ? FUSECL_INT32 : FUSECL_UINT32;
}

/* A value's lanes, four to a word. Bytes that have just been widened are taken as they were. */
static Inst *as_words(Kernel *k, Type bytes, Inst *value, int words)
{
    Inst **operands = value->operands;
    if (selects_whole(value))
        return emit_map(k, OP_SELECT,
                        ARGS(operands[0], as_words(k, bytes, operands[1], words),
                             as_words(k, bytes, operands[2], words)));
    bool is_widened = value->opcode == INST_CONVERT && operands[0]->type == bytes;
    value = emit_lanes(k, is_widened ? operands[0] : emit_convert(k, bytes, value), 0, words * DOT_DEPTH);
    return emit_value(k, (Inst){.opcode = INST_BITCAST, .type = word_type(bytes), .lanes = words},
                      ARGS(value));
}

static Inst *in_each_byte(Kernel *k, int64_t byte)
{
    return emit_literal(k, FUSECL_UINT32, (Scalar){.i = (byte & UINT8_MAX) * 0x01010101});
}

/* The second operand of a map on bytes, if it is one number that is known now. */
static bool is_known_byte(Emitter *e, const Prim *node, Index index, Scalar *byte)
{
    for (; prim_is_view(node) && !node->view->guard_count; node = node->inputs[0])
        index = view_source(e->x, node, &index, NULL);
    if (prim_is_literal(node, byte))
        return true;
    Expr offset = expr_flatten(e->x, node->shape.rank, node->shape.dims, index.at);
    if (node->kind != PRIM_CONSTANT || !expr_is_constant(offset))
        return false;
    *byte = scalar_load(node->type, node->data, offset->constant);
    return true;
}

/* Packed bytes are loaded, masked and shifted as whole words. `index` is that of the first word's first
 * byte. NULL for anything else. */
static Inst *packed_words(Emitter *e, const Prim *node, const Index *index, int count)
{
    Kernel *k = e->k;
    const Place *place = loaded_place(e, node);
    Scalar byte;
    if (!type_is_byte(node->type))
        return NULL;
    if (place)
        return expr_stride(place->address, node->shape.rank - 1) != 1
                   ? NULL
                   : load_words(e, memory_of(e, place->buffer),
                                expr_substitute(e->x, place->address, index->at, MAX_RANK), count);
    if (prim_is_view(node) && !node->view->guard_count && node->inputs[0]->shape.rank == node->shape.rank &&
        node->view->index.at[node->shape.rank - 1] ==
            ir_coordinates(e->x, &node->shape).at[node->shape.rank - 1]) {
        Index source = view_source(e->x, node, index, NULL);
        return packed_words(e, node->inputs[0], &source, count);
    }
    Inst *words = node->kind == PRIM_MAP ? packed_words(e, node->inputs[0], index, count) : NULL;
    if (!words || node->op == OP_CAST)
        return words;
    if (node->input_count != 2 || node->inputs[1]->facts.varies >> (node->shape.rank - 1) ||
        !is_known_byte(e, node->inputs[1], *index, &byte))
        return NULL;
    if (node->op == OP_AND || node->op == OP_XOR)
        return emit_map(k, node->op, ARGS(words, in_each_byte(k, byte.i)));
    if (node->op != OP_SHR || node->type != FUSECL_UINT8 || byte.i >= 8)
        return NULL;
    words = emit_map(k, OP_SHR, ARGS(words, emit_literal(k, FUSECL_UINT32, byte)));
    return emit_map(k, OP_AND, ARGS(words, in_each_byte(k, UINT8_MAX >> byte.i)));
}

/* A word for each lane. */
static Inst *second_words(Emitter *e, const Tile *t, Copy copy)
{
    Exprs *x = e->x;
    const Prim *b = t->node->inputs[1];
    begin_weights(e, t);
    if (schedule_amount(t->nest->schedule, CHOICE_PACK, ANY_AXIS) == DOT_DEPTH && !is_loaded(e, b)) {
        Index index = packed_position(e, t, SECOND, copy, expr_int(x, 0));
        Inst *words = t->vectors.lanes > 1 ? packed_words(e, b->inputs[0], &index, t->vectors.lanes) : NULL;
        if (words)
            return emit_bitcast(e->k, word_type(b->type), words);
    }
    int count = (int)min64(t->vectors.lanes, MAX_LANES / DOT_DEPTH);
    Expr byte = lane_var(x, count * DOT_DEPTH), depth = expr_int(x, DOT_DEPTH),
         *at = sum_at(t, &copy.index, t->inner);
    *at = expr_add(x, *at, expr_mod(x, byte, depth));
    Lane lanes[MAX_LANES] = {0};
    for (int i = 0; i < t->vectors.lanes; i++) {
        Inst *bytes =
            read_weights(e, t, SECOND, copy, expr_offset(x, expr_div(x, byte, depth), i - i % count));
        lanes[i] = (Lane){as_words(e->k, b->type, bytes, count), i % count};
    }
    return emit_shuffle(e->k, lanes, t->vectors.lanes);
}

/* ---- Sums ---- */

static Inst *dot(Kernel *k, Opcode opcode, Inst *const *operands)
{
    return emit_value(k, (Inst){.opcode = opcode, .type = FUSECL_INT32}, operands);
}

void close_pairs(Emitter *e, Sum *sum)
{
    if (sum->words)
        emit_assign(e->k, sum->total,
                    dot(e->k, INST_ADD_PAIRS, ARGS(sum->pairs, emit_read(e->k, sum->total))));
    sum->words = 0;
}

void add_dot(Emitter *e, const Tile *t, Sum *sum, Copy copy)
{
    Kernel *k = e->k;
    Inst *a = as_words(k, t->node->inputs[0]->type, read_first(e, t, copy.index), 1),
         *b = second_words(e, t, copy);
    int most = e->traits->dialect.dots == DOTS_PAIRS ? prim_words_in_pairs(t->node) : 0;
    if (!most) {
        emit_assign(k, sum->total, dot(k, INST_DOT, ARGS(a, b, emit_read(k, sum->total))));
        return;
    }
    sum->pairs = dot(k, INST_DOT_PAIRS,
                     ARGS(a, b, sum->words ? sum->pairs : emit_literal(k, FUSECL_INT32, (Scalar){0})));
    if (++sum->words == most)
        close_pairs(e, sum);
}

/* ---- Blocks ---- */

static Inst *of_block(Emitter *e, const Tile *t, int operand, Copy copy)
{
    for (int axis = t->node->shape.rank + 1; axis < t->node->inputs[0]->shape.rank; axis++)
        copy.index.at[axis] = expr_int(e->x, 0);
    return read_weights(e, t, operand, copy, lane_var(e->x, t->vectors.lanes));
}

void add_block(Emitter *e, const Tile *t, Memory *total, Inst *block, Copy copy)
{
    Kernel *k = e->k;
    e->sampling = e->widening = false;
    Inst *excess = emit_op(k, OP_MUL, FUSECL_INT32,
                           ARGS(of_block(e, t, FIRST_SUM, copy), of_block(e, t, SECOND_ZERO, copy)));
    block = emit_convert(k, FUSECL_FLOAT32, emit_op(k, OP_SUB, FUSECL_INT32, ARGS(block, excess)));
    Inst *scale =
        emit_map(k, OP_MUL, ARGS(of_block(e, t, FIRST_SCALE, copy), of_block(e, t, SECOND_SCALE, copy)));
    emit_assign(k, total, emit_multiply_add(k, block, scale, emit_read(k, total)));
}
