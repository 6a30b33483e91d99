/* Loads and stores. Most vector addresses are one scalar plus a constant for each lane. Where those constants
 * lie close together, whole vectors are moved and then shuffled, which serves contiguous, reversed, strided
 * and interleaved data alike. */
#include "base/arith.h"
#include "codegen/emitter.h"
#include "kernels.h"

#include <stdlib.h>

typedef struct Address {
    Expr base;
    Inst *scattered; /* or else, a vector of addresses that follow no pattern */
    int lanes;
    int64_t offsets[MAX_LANES];
} Address;

/* One lane of a value, and where a store puts it. */
typedef struct Element {
    Inst *value;
    int lane;
    Buffer *buffer;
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

/* A vector of lanes from other values. */
static Inst *compose(Kernel *k, const Element *elements, int count)
{
    bool whole = elements[0].value->lanes == count;
    for (int i = 0; whole && i < count; i++)
        whole = elements[i].value == elements[0].value && elements[i].lane == i;
    if (whole)
        return elements[0].value;
    Inst *sources[MAX_LANES + 1] = {0};
    Text text = {.arena = k->arena};
    Type type = elements[0].value->type;
    int distinct = 0;
    for (int i = 0; i < count; i++) {
        int source = 0;
        while (sources[source] && sources[source] != elements[i].value)
            source++;
        distinct += !sources[source];
        sources[source] = elements[i].value;

        text_printf(&text, "%s$%d", i ? ", " : count > 1 ? "($T)(" : "", source);
        if (elements[i].value->lanes > 1)
            text_printf(&text, ".s%x", elements[i].lane);
    }
    text_add(&text, count > 1 ? ")" : "");
    Inst *vector = emit_lanes(k, type, count, text_string(&text), sources);
    vector->cost = distinct;
    return vector;
}

Inst *lane_of(Kernel *k, Inst *value, int lane)
{
    return compose(k, &(Element){.value = value, .lane = value->lanes > 1 ? lane : 0}, 1);
}

static Type storage_type(const Buffer *buffer)
{
    return buffer->type == FUSECL_BOOL ? FUSECL_UINT8 : buffer->type;
}

static Parameter *parameter_of(Emitter *e, Buffer *buffer)
{
    return kernel_parameter(e->k, (Parameter){.buffer = buffer}, storage_type(buffer));
}

/* Where a run of elements starts. Some GPU compilers split a vector that they cannot know to be aligned. */
typedef struct Start {
    Inst *at;
    bool aligned;
} Start;

static Start start_at(Emitter *e, const Buffer *buffer, Expr address, int lanes)
{
    bool matters =
        !e->schedule->direct_access && buffer->kind != BUFFER_INPUT && buffer->kind != BUFFER_OUTPUT;
    return (Start){emit_index(e, address),
                   matters && expr_is(expr_mod(e->x, address, expr_int(e->x, lanes)), 0)};
}

/* The run at $0[$1] as an lvalue, or NULL if only OpenCL's functions can move it. Over four halves move as
 * their bits: PoCL 3.1's vload_half8 takes its address to be aligned, and can crash where it is not. */
static const char *lvalue_of(const Emitter *e, const Buffer *buffer, Start start, int lanes)
{
    bool local = buffer->kind == BUFFER_LOCAL, half = buffer->type == FUSECL_FLOAT16;
    if (half && lanes <= 4)
        return NULL;
    if (lanes == 1)
        return "$0[$1]";
    if (e->schedule->direct_access || (half && !start.aligned))
        return local ? "VECTOR(local, $T, $0[$1])" : "VECTOR(global, $T, $0[$1])";
    return !start.aligned ? NULL : local ? "*(local $T *)&$0[$1]" : "*(global $T *)&$0[$1]";
}

static const char *helper_for(const char *lvalue)
{
    return lvalue && *lvalue == 'V' ? kernel_source_vector : NULL;
}

static int widest_within(int64_t count)
{
    int lanes = MAX_LANES;
    while (lanes > count)
        lanes /= 2;
    return lanes;
}

/* ---- Loads ---- */

static Inst *load_run(Emitter *e, Buffer *buffer, Start start, int lanes)
{
    bool half = buffer->type == FUSECL_FLOAT16;
    const char *lvalue = lvalue_of(e, buffer, start, lanes), *plain = "vload$N(0, &$0[$1])";
    Inst *const *operands = ARGS(parameter_of(e, buffer)->name, start.at);
    Type type = !half ? storage_type(buffer) : lvalue ? FUSECL_UINT16 : FUSECL_FLOAT32;
    Inst *value = emit_lanes(e->k, type, lanes,
                             lvalue ? lvalue
                             : half ? "vload_half$N(0, &$0[$1])"
                                    : plain,
                             operands);
    value->helper = helper_for(lvalue);
    if (half && lvalue)
        value = emit_from_half_bits(e->k, value);
    value->stem = "x";
    if (half && lanes > 1)
        value->narrow = emit_lanes(e->k, FUSECL_FLOAT16, lanes, plain, operands);
    return value;
}

/* An image is a view of a whole buffer of the plan's own, which this kernel must not write. */
static bool may_sample(const Emitter *e, const Buffer *buffer)
{
    int64_t texel = type_bytes(buffer->type, 4);
    bool allowed = e->sampling && (buffer->kind == BUFFER_WEIGHT || buffer->kind == BUFFER_ACTIVATION) &&
                   (buffer->type == FUSECL_FLOAT32 || buffer->type == FUSECL_FLOAT16) &&
                   buffer->bytes / texel <= e->schedule->max_texels;
    for (int i = 0; i < e->group->stores.count; i++)
        allowed &= e->group->stores.at[i].place.buffer != buffer;
    int others = 0;
    for (int i = 0; i < e->k->parameters.count; i++)
        others += e->k->parameters.at[i]->image && e->k->parameters.at[i]->buffer != buffer;
    return allowed && others < MAX_IMAGES;
}

/* NULL unless the address is that of one texel. */
static Inst *sample(Emitter *e, Buffer *buffer, const Address *address)
{
    Expr start = expr_offset(e->x, address->base, address->offsets[0]), four = expr_int(e->x, 4);
    if (address->lanes != 4 || !is_contiguous(address) || !expr_is(expr_mod(e->x, start, four), 0))
        return NULL;
    Inst *image = kernel_parameter(e->k, (Parameter){.buffer = buffer, .image = true}, buffer->type)->name;
    Inst *texel = emit_convert(e->k, FUSECL_INT32, emit_index(e, expr_div(e->x, start, four)));
    Inst *value = emit_lanes(e->k, FUSECL_FLOAT32, 4, "read_imagef($0, $1)", ARGS(image, texel));
    value->stem = "x";
    return value;
}

static Inst *load_lanes(Emitter *e, Buffer *buffer, const Address *address)
{
    int64_t lowest = address->offsets[0], highest = lowest;
    for (int lane = 0; lane < address->lanes; lane++) {
        lowest = min64(lowest, address->offsets[lane]);
        highest = max64(highest, address->offsets[lane]);
    }
    /* Runs stay between the lowest and the highest address, and so within the buffer. */
    int64_t span = highest - lowest + 1;
    int width = widest_within(min64(span, address->lanes));
    if (address->scattered || 2 * ceil_div(span, width) > address->lanes)
        width = 1;
    if (is_contiguous(address) && width == address->lanes)
        return load_run(e, buffer, start_at(e, buffer, expr_offset(e->x, address->base, lowest), width),
                        width);
    Element elements[MAX_LANES] = {0};
    for (int lane = 0; lane < address->lanes; lane++) {
        int64_t start = lowest + min64((address->offsets[lane] - lowest) / width * width, span - width);
        Start at = address->scattered ? (Start){.at = lane_of(e->k, address->scattered, lane)}
                                      : start_at(e, buffer, expr_offset(e->x, address->base, start), width);
        elements[lane] =
            (Element){.value = load_run(e, buffer, at, width), .lane = (int)(address->offsets[lane] - start)};
    }
    return compose(e->k, elements, address->lanes);
}

Inst *emit_load(Emitter *e, Buffer *buffer, Expr address)
{
    Address parts = split_address(e, address);
    if (e->generic && !is_contiguous(&parts))
        parts.scattered = emit_index(e, address);
    Inst *value = may_sample(e, buffer) ? sample(e, buffer, &parts) : NULL;
    value = emit_convert(e->k, register_type(storage_type(buffer)),
                         value ? value : load_lanes(e, buffer, &parts));
    return buffer->type == FUSECL_BOOL ? emit_cast(e->k, FUSECL_BOOL, FUSECL_UINT8, value) : value;
}

void emit_prefetch(Emitter *e, Buffer *buffer, Expr address)
{
    emit_statement(e->k, "PREFETCH($0 + $1)", ARGS(parameter_of(e, buffer)->name, emit_index(e, address)))
        ->helper = kernel_source_prefetch;
}

/* ---- Stores ---- */

static void store_run(Emitter *e, Buffer *buffer, Start start, Inst *value)
{
    Parameter *parameter = parameter_of(e, buffer);
    const char *lvalue = lvalue_of(e, buffer, start, value->lanes);
    const char *text = lvalue                           ? arena_printf(e->k->arena, "%s = $2", lvalue)
                       : buffer->type == FUSECL_FLOAT16 ? "vstore_half$N($2, 0, &$0[$1])"
                                                        : "vstore$N($2, 0, &$0[$1])";
    if (buffer->type == FUSECL_FLOAT16 && lvalue)
        value = emit_to_half_bits(e->k, value);
    parameter->written = true;
    emit_statement(e->k, text, ARGS(parameter->name, start.at, value))->helper = helper_for(lvalue);
    e->k->cost += e->k->block->times; /* a store costs two loads */
}

static Inst *as_stored(Kernel *k, const Buffer *buffer, Inst *value)
{
    if (buffer->type == FUSECL_BOOL)
        value = emit_cast(k, FUSECL_INT32, FUSECL_BOOL, value);
    return buffer->type == FUSECL_FLOAT16 ? value : emit_convert(k, storage_type(buffer), value);
}

static int by_address(const void *a, const void *b)
{
    const Element *p = a, *q = b;
    if (p->buffer != q->buffer)
        return p->buffer->id - q->buffer->id;
    if (p->base != q->base)
        return p->base->hash < q->base->hash ? -1 : 1;
    return p->offset != q->offset ? (p->offset < q->offset ? -1 : 1) : p->serial - q->serial;
}

/* Lanes of different values that land side by side, as columns of a table do, are stored together. */
static void store_elements(Emitter *e, Element *elements, int count)
{
    enum { FAR = 1024, THRASH = 12 }; /* stores a page apart may all fall in one set of the cache */
    qsort(elements, (size_t)count, sizeof *elements, by_address);
    for (const Element *first = elements, *end = elements + count; first < end;) {
        int run = 1;
        while (run < e->schedule->lanes && first + run < end && first[run].buffer == first->buffer &&
               first[run].base == first->base && first[run].offset == first->offset + run)
            run++;
        run = widest_within(run);
        if (first + run < end && first[run].base == first->base && first[run].offset - first->offset >= FAR)
            e->k->cost += THRASH * e->k->block->times;
        store_run(e, first->buffer,
                  start_at(e, first->buffer, expr_offset(e->x, first->base, first->offset), run),
                  compose(e->k, first, run));
        first += run;
    }
}

void emit_writes(Emitter *e, const Writes *writes)
{
    Kernel *k = e->k;
    VEC(Element) loose = {0};
    for (const Write *write = writes->at; write < writes->at + writes->count; write++) {
        Address address = split_address(e, write->address);
        Inst *value = as_stored(k, write->buffer, write->value);
        if (address.lanes > 1 && is_contiguous(&address)) {
            store_run(e, write->buffer,
                      start_at(e, write->buffer, expr_offset(e->x, address.base, address.offsets[0]),
                               address.lanes),
                      emit_splat(k, value, address.lanes));
            continue;
        }
        for (int lane = 0; lane < address.lanes; lane++)
            if (address.scattered)
                store_run(e, write->buffer, (Start){.at = lane_of(k, address.scattered, lane)},
                          lane_of(k, value, lane));
            else
                PUSH(k->arena, loose,
                     (Element){value, value->lanes > 1 ? lane : 0, write->buffer, address.base,
                               address.offsets[lane], loose.count});
    }
    if (loose.count)
        store_elements(e, loose.at, loose.count);
}

void emit_write(Emitter *e, Write write)
{
    emit_writes(e, &(Writes){.at = &write, .count = 1});
}
