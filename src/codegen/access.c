/* Loads and stores. Most vector addresses are one scalar plus a constant for each lane. Where those constants
 * lie close together, whole vectors are moved and then shuffled, which serves contiguous, reversed, strided
 * and interleaved data alike. */
#include "base/arith.h"
#include "codegen/emitter.h"

#include <stdlib.h>

typedef struct Address {
    Expr base;
    Inst *scattered; /* or else, a vector of addresses that follow no pattern */
    int lanes;
    int64_t offsets[MAX_LANES];
} Address;

/* One lane of a value, and where a store puts it. */
typedef struct Element {
    Lane lane;
    Memory *memory;
    Expr base;
    int64_t offset;
    int serial;
} Element;

static Address split_address(Emitter *e, Expr whole)
{
    Exprs *x = e->x;
    Inst *value = emit_index(e, whole);
    Expr pattern = expr_int(x, whole->constant);
    for (int i = 0; i < (whole->kind == EXPR_SUM ? whole->term_count : 1); i++) {
        Term term = whole->kind == EXPR_SUM ? whole->terms[i] : (Term){1, whole};
        if (term.atom->vars == var_bit(LANE_VAR) && !term.atom->symbolic)
            pattern = expr_add(x, pattern, expr_scale(x, term.atom, term.scale));
    }
    Address address = {.base = expr_sub(x, whole, pattern), .lanes = value->lanes};
    address.scattered = emit_index(e, address.base)->lanes > 1 ? value : NULL;
    for (int lane = 0; lane < address.lanes; lane++)
        address.offsets[lane] = expr_evaluate(pattern, (int64_t[LANE_VAR + 1]){[LANE_VAR] = lane});
    return address;
}

static bool is_contiguous(const Address *address)
{
    bool contiguous = !address->scattered;
    for (int lane = 0; lane < address->lanes; lane++)
        contiguous &= address->offsets[lane] == address->offsets[0] + lane;
    return contiguous;
}

static Type storage_type(Type type)
{
    return type == FUSECL_BOOL ? FUSECL_UINT8 : type;
}

static Memory *memory_in(Kernel *k, Buffer *buffer, Space space)
{
    for (int i = 0; i < k->memories.count; i++)
        if (k->memories.at[i]->buffer == buffer && k->memories.at[i]->space == space)
            return k->memories.at[i];
    int64_t count = space == SPACE_LOCAL ? buffer->room / type_bytes(buffer->type, 1) : 0;
    return kernel_add_memory(k, (Memory){space, storage_type(buffer->type), buffer, count, .stem = "block"});
}

Memory *memory_of(Emitter *e, Buffer *buffer)
{
    return memory_in(e->k, buffer, buffer->kind == BUFFER_LOCAL ? SPACE_LOCAL : SPACE_GLOBAL);
}

Memory *local_array(Emitter *e, const char *stem, Type type, int64_t count)
{
    return kernel_add_memory(
        e->k, (Memory){SPACE_LOCAL, storage_type(type), .count = count, stem, .rewritten = true});
}

/* The caller's tensors may start anywhere. */
static bool is_aligned(Emitter *e, const Memory *memory, Expr address, int lanes)
{
    const Buffer *buffer = memory->buffer;
    return lanes > 1 && !(buffer && (buffer->kind == BUFFER_INPUT || buffer->kind == BUFFER_OUTPUT)) &&
           expr_is(expr_mod(e->x, address, expr_int(e->x, lanes)), 0);
}

static int widest_within(int64_t count)
{
    int lanes = MAX_LANES;
    while (lanes > count)
        lanes /= 2;
    return lanes;
}

/* ---- Loads ---- */

static Type loaded_type(const Memory *memory)
{
    return memory->type == FUSECL_FLOAT16 ? FUSECL_FLOAT32 : memory->type;
}

static Expr in_turn(Emitter *e, Expr address, int turn)
{
    int id = e->stepping.counter->id;
    Expr *values = NEW_ARRAY(e->k->arena, Expr, id + 1);
    values[id] = expr_int(e->x, turn);
    return expr_substitute(e->x, address, values, id + 1);
}

/* One that keeps a constant distance from the address, if that moves evenly with the stepping loop; or NULL.
 */
static Inst *cursor_near(Emitter *e, Memory *memory, Expr address, Expr *distance)
{
    Exprs *x = e->x;
    Stepping *loop = &e->stepping;
    Expr origin = in_turn(e, address, 0), stride = expr_sub(x, in_turn(e, address, 1), origin);
    if (stride->vars || expr_is(stride, 0) ||
        expr_add(x, origin, expr_mul(x, stride, loop->counter)) != address)
        return NULL;
    for (const Cursor *cursor = loop->cursors.at; cursor < loop->cursors.at + loop->cursors.count; cursor++) {
        *distance = expr_sub(x, origin, cursor->origin);
        if (cursor->pointer->memory == memory && cursor->stride == stride && expr_is_constant(*distance))
            return cursor->pointer;
    }
    Inst *counter = emit_index(e, loop->counter),
         *start = emit_index(e, expr_add(x, origin, expr_mul(x, stride, loop->first)));
    if (start->block->depth >= counter->block->depth) /* it is gathered anew in each turn */
        return NULL;
    Inst *pointer = emit_value(
        e->k, (Inst){.opcode = INST_CURSOR, .type = e->index_type, .memory = memory, .stem = "from"},
        ARGS(counter, start, emit_index(e, expr_scale(x, stride, loop->step))));
    PUSH(e->k->arena, loop->cursors, (Cursor){pointer, origin, stride});
    *distance = expr_int(x, 0);
    return pointer;
}

static Inst *load_as(Emitter *e, Memory *memory, Type type, Expr start, int lanes)
{
    Expr distance = NULL;
    Inst *cursor = e->stepping.counter && memory->space == SPACE_GLOBAL
                       ? cursor_near(e, memory, start, &distance)
                       : NULL;
    bool aligned = is_aligned(e, memory, start, lanes);
    return cursor ? emit_load_near(e->k, cursor, type, lanes, emit_index(e, distance), aligned)
                  : emit_load(e->k, memory, type, lanes, emit_index(e, start), aligned);
}

static Inst *load_exactly(Emitter *e, Memory *memory, Expr start, int lanes)
{
    if (e->widening && lanes == BLOCK_LANES && memory->buffer && memory->buffer->kind == BUFFER_WEIGHT &&
        fusecl_type_bits(memory->type) == 32 && schedule_find(e->nest->schedule, CHOICE_BROADCAST, ANY_AXIS))
        return emit_block_load(e->k, memory, emit_index(e, start));
    return load_as(e, memory, loaded_type(memory), start, lanes);
}

Inst *load_words(Emitter *e, Memory *memory, Expr start, int count)
{
    return is_aligned(e, memory, start, DOT_DEPTH * count) ? load_as(e, memory, FUSECL_UINT32, start, count)
                                                           : NULL;
}

/* A load at a uniform address costs the same at any width. So neighbouring runs come out of one aligned
 * vector, which lies within a buffer that has a whole number of them. */
static Inst *load_run(Emitter *e, Memory *memory, Expr start, int lanes)
{
    const Buffer *buffer = memory->buffer;
    bool widens =
        e->widening && buffer && buffer->kind == BUFFER_WEIGHT && fusecl_type_bits(buffer->type) <= 32;
    for (int wide = MAX_LANES; widens && wide > lanes; wide /= 2) {
        Expr width = expr_int(e->x, wide), lane = expr_mod(e->x, start, width);
        if (expr_is_constant(lane) && lane->constant + lanes <= wide &&
            expr_is(expr_mod(e->x, shape_volume(e->x, &buffer->shape), width), 0))
            return emit_lanes(e->k, load_exactly(e, memory, expr_sub(e->x, start, lane), wide),
                              (int)lane->constant, lanes);
    }
    return load_exactly(e, memory, start, lanes);
}

/* An image is a view of a whole buffer of the plan's own, which this kernel must not write. */
static bool may_sample(const Emitter *e, const Buffer *buffer)
{
    bool allowed = buffer && (buffer->kind == BUFFER_WEIGHT || buffer->kind == BUFFER_ACTIVATION) &&
                   (buffer->type == FUSECL_FLOAT32 || buffer->type == FUSECL_FLOAT16) &&
                   size_at_most(shape_volume(e->x, &buffer->shape), 4 * e->target->max_texels + 3);
    for (int i = 0; i < e->group->stores.count; i++)
        allowed &= e->group->stores.at[i].place.buffer != buffer;
    int others = 0;
    for (int i = 0; i < e->k->memories.count; i++)
        others += e->k->memories.at[i]->space == SPACE_IMAGE && e->k->memories.at[i]->buffer != buffer;
    return allowed && others < MAX_IMAGES;
}

/* NULL unless the address is that of one texel. */
static Inst *sample(Emitter *e, Buffer *buffer, const Address *address)
{
    Expr start = expr_offset(e->x, address->base, address->offsets[0]), four = expr_int(e->x, 4);
    if (address->lanes != 4 || !is_contiguous(address) || !expr_is(expr_mod(e->x, start, four), 0))
        return NULL;
    Inst *texel = emit_convert(e->k, FUSECL_INT32, emit_index(e, expr_div(e->x, start, four)));
    return emit_load(e->k, memory_in(e->k, buffer, SPACE_IMAGE), FUSECL_FLOAT32, 4, texel, true);
}

static Inst *load_lanes(Emitter *e, Memory *memory, const Address *address)
{
    int64_t lowest = address->offsets[0], highest = lowest;
    for (int lane = 0; lane < address->lanes; lane++) {
        lowest = min64(lowest, address->offsets[lane]);
        highest = max64(highest, address->offsets[lane]);
    }
    if (is_contiguous(address))
        return load_run(e, memory, expr_offset(e->x, address->base, lowest), address->lanes);
    /* Runs stay between the lowest and the highest address, and so within the buffer. */
    int64_t span = highest - lowest + 1;
    int width = widest_within(min64(span, address->lanes));
    if (2 * ceil_div(span, width) > address->lanes)
        width = 1;
    Lane lanes[MAX_LANES] = {0};
    for (int lane = 0; lane < address->lanes; lane++) {
        int64_t start = lowest + min64((address->offsets[lane] - lowest) / width * width, span - width);
        lanes[lane].lane = (int)(address->offsets[lane] - start);
        lanes[lane].value = address->scattered
                                ? emit_load(e->k, memory, loaded_type(memory), 1,
                                            emit_lanes(e->k, address->scattered, lane, 1), false)
                                : load_run(e, memory, expr_offset(e->x, address->base, start), width);
    }
    return emit_shuffle(e->k, lanes, address->lanes);
}

Inst *load_at(Emitter *e, Memory *memory, Type type, Expr address)
{
    Address parts = split_address(e, address);
    if (e->generic && !is_contiguous(&parts))
        parts.scattered = emit_index(e, address);
    Inst *value = e->sampling && may_sample(e, memory->buffer) ? sample(e, memory->buffer, &parts) : NULL;
    return emit_convert(e->k, register_type(type), value ? value : load_lanes(e, memory, &parts));
}

/* ---- Stores ---- */

static void store_run(Emitter *e, Memory *memory, Expr start, Inst *value)
{
    emit_store(e->k, memory, value, emit_index(e, start), is_aligned(e, memory, start, value->lanes));
}

static int by_address(const void *a, const void *b)
{
    const Element *p = a, *q = b;
    if (p->memory != q->memory)
        return p->memory->serial - q->memory->serial;
    if (p->base != q->base)
        return p->base->hash < q->base->hash ? -1 : 1;
    return p->offset != q->offset ? (p->offset < q->offset ? -1 : 1) : p->serial - q->serial;
}

/* Lanes of different values that land side by side, as columns of a table do, are stored together. */
static void store_elements(Emitter *e, Element *elements, int count)
{
    enum { FAR = 1024 };
    qsort(elements, (size_t)count, sizeof *elements, by_address);
    for (const Element *first = elements, *end = elements + count; first < end;) {
        Lane lanes[MAX_LANES] = {first->lane};
        int run = 1;
        for (; run < e->traits->lanes && first + run < end && first[run].memory == first->memory &&
               first[run].base == first->base && first[run].offset == first->offset + run;
             run++)
            lanes[run] = first[run].lane;
        run = widest_within(run);
        if (first + run < end && first[run].base == first->base && first[run].offset - first->offset >= FAR)
            e->estimate.far_stores += e->k->block->times;
        store_run(e, first->memory, expr_offset(e->x, first->base, first->offset),
                  emit_shuffle(e->k, lanes, run));
        first += run;
    }
}

void emit_writes(Emitter *e, const Writes *writes)
{
    Kernel *k = e->k;
    VEC(Element) loose = {0};
    for (const Write *write = writes->at; write < writes->at + writes->count; write++) {
        Address address = split_address(e, write->address);
        Inst *value = emit_convert(k, loaded_type(write->memory), write->value);
        if (address.lanes > 1 && is_contiguous(&address)) {
            store_run(e, write->memory, expr_offset(e->x, address.base, address.offsets[0]),
                      emit_lanes(k, value, 0, address.lanes));
            continue;
        }
        for (int lane = 0; lane < address.lanes; lane++)
            if (address.scattered) {
                Inst *at = emit_lanes(k, address.scattered, lane, 1);
                emit_store(k, write->memory, emit_lanes(k, value, lane, 1), at, false);
            } else {
                PUSH(k->arena, loose,
                     (Element){
                         {value, lane}, write->memory, address.base, address.offsets[lane], loose.count});
            }
    }
    if (loose.count)
        store_elements(e, loose.at, loose.count);
}

void emit_write(Emitter *e, Write write)
{
    emit_writes(e, &(Writes){.at = &write, .count = 1});
}
