#include "support/build.h"

#include "base/host.h"
#include "base/table.h"
#include "support/test.h"

#include <math.h>

TestGraph *g_new(int opset)
{
    Arena arena = {0};
    host_read(&arena.host, NULL, NULL);
    TestGraph *g = NEW(&arena, TestGraph);
    g->arena = arena;
    assert_int_equal(fusecl_builder_create(opset, NULL, &g->builder, NULL), FUSECL_OK);
    return g;
}

fusecl_model *g_model(TestGraph *g)
{
    fusecl_error error;
    if (!g->model && fusecl_builder_finish(g->builder, &g->model, &error))
        fail_msg("%s", error.message);
    return g->model;
}

void g_free(TestGraph *g)
{
    fusecl_builder_release(g->builder);
    fusecl_model_release(g->model);
    arena_free(&g->arena);
}

/* ---- Parsing ---- */

static bool accept(const char **text, const char *token)
{
    *text += strspn(*text, " ");
    bool found = !strncmp(*text, token, strlen(token));
    *text += found ? strlen(token) : 0;
    return found;
}

static void expect(const char **text, const char *token)
{
    if (!accept(text, token))
        fail_msg("expected \"%s\" at \"%s\"", token, *text);
}

static const char *take_until(TestGraph *g, const char **text, const char *stops)
{
    size_t length = strcspn(*text, stops);
    *text += length;
    return arena_printf(&g->arena, "%.*s", (int)length, *text - length);
}

/* ---- Elements ---- */

static uint64_t float16_bits(double value)
{
    uint64_t sign = signbit(value) ? 0x8000 : 0;
    if (!(fabs(value) < 65520))
        return sign | (isnan(value) ? 0x7E00 : 0x7C00);
    int exponent = fabs(value) < 0x1p-14 ? -14 : ilogb(value);
    return sign | (((uint64_t)(exponent + 14) << 10) + (uint64_t)rint(ldexp(fabs(value), 10 - exponent)));
}

static bool is_wide_float(Type type)
{
    return type_is_float(type) && fusecl_type_bits(type) > 8;
}

static uint64_t float_bits(Type type, double value)
{
    uint64_t bits = 0;
    if (type == FUSECL_FLOAT16)
        return float16_bits(value);
    if (type == FUSECL_FLOAT64)
        memcpy(&bits, &value, sizeof value);
    else
        memcpy(&bits, &(float){(float)value}, sizeof(float));
    return type == FUSECL_BFLOAT16 ? (bits + 0x7FFF + (bits >> 16 & 1)) >> 16 : bits;
}

static void store(const HostTensor *tensor, uint8_t *data, int64_t index, uint64_t bits)
{
    int width = fusecl_type_bits(tensor->type);
    if (width >= 8)
        memcpy(data + index * (width / 8), &bits, (size_t)width / 8);
    else
        data[index * width / 8] |= (bits & ((1U << width) - 1)) << index * width % 8;
}

static void fill_listed(const HostTensor *tensor, uint8_t *data, const char *list)
{
    const char *next = list;
    for (int64_t i = 0; i < tensor->count; i++) {
        next = next[strspn(next, " ,")] ? next + strspn(next, " ,") : list;
        char *end;
        /* strtoull wraps negative numbers round, so it serves every integer type. */
        store(tensor, data, i,
              is_wide_float(tensor->type) ? float_bits(tensor->type, strtod(next, &end))
                                          : strtoull(next, &end, 0));
        if (end == next)
            fail_msg("expected a number at \"%s\"", next);
        next = end;
    }
    if (next[strspn(next, " ,")])
        fail_msg("too many elements in \"%s\"", list);
}

static void fill_random(TestGraph *g, const HostTensor *tensor, uint8_t *data, const char *bounds)
{
    Type type = tensor->type;
    double low = type_is_signed(type) ? -8 : 0, high = type == FUSECL_BOOL ? 1 : 8;
    if (type_is_float(type)) {
        low = is_wide_float(type) ? -1 : 0;
        high = is_wide_float(type) ? 1 : 0x47;
    }
    if (*bounds) {
        expect(&bounds, "in");
        const char *dots = strstr(bounds, "..");
        if (!dots)
            fail_msg("expected LOW..HIGH at \"%s\"", bounds);
        low = strtod(bounds, NULL);
        high = strtod(dots + 2, NULL);
    }
    for (int64_t i = 0; i < tensor->count; i++) {
        double unit = (double)(hash_mix(0, g->seed++) >> 11) * 0x1p-53;
        store(tensor, data, i,
              is_wide_float(type) ? float_bits(type, low + unit * (high - low))
                                  : (uint64_t)(int64_t)floor(low + unit * (high - low + 1)));
    }
}

/* ---- Tensors ---- */

static Type parse_type(const char *name)
{
    for (Type type = FUSECL_FLOAT32; type <= FUSECL_INT2; type++)
        if (!strcmp(name, fusecl_type_name(type)))
            return type;
    fail_msg("\"%s\" is not a type", name);
}

static HostTensor parse_tensor(TestGraph *g, const char *text, const void *given, const char **dim_names)
{
    int64_t *dims = NEW_ARRAY(&g->arena, int64_t, MAX_TENSOR_RANK);
    HostTensor tensor = {.type = parse_type(take_until(g, &text, "[")), .dims = dims, .count = 1};
    expect(&text, "[");
    for (; !accept(&text, "]"); tensor.rank++) {
        assert_true(tensor.rank < MAX_TENSOR_RANK);
        const char *size = take_until(g, &text, "=,]");
        if (accept(&text, "=")) {
            if (!dim_names)
                fail_msg("only an input can have a free dimension");
            dim_names[tensor.rank] = size;
            size = take_until(g, &text, ",]");
        }
        dims[tensor.rank] = strtoll(size, NULL, 10);
        tensor.count *= dims[tensor.rank];
        accept(&text, ",");
    }

    size_t bytes = (size_t)type_bytes(tensor.type, tensor.count);
    uint8_t *data = arena_alloc(&g->arena, bytes, 1);
    if (given)
        memcpy(data, given, bytes);
    else if (accept(&text, "="))
        fill_listed(&tensor, data, text);
    else
        fill_random(g, &tensor, data, text);
    tensor.data = data;
    return tensor;
}

static const char *new_name(TestGraph *g)
{
    return arena_printf(&g->arena, "v%d", g->value_count++);
}

HostTensor g_tensor(TestGraph *g, const char *tensor)
{
    return parse_tensor(g, tensor, NULL, NULL);
}

const char *g_input_data(TestGraph *g, const char *tensor, const void *data)
{
    const char *name = new_name(g), *dim_names[MAX_TENSOR_RANK] = {0};
    HostTensor input = parse_tensor(g, tensor, data, dim_names);
    int64_t dims[MAX_TENSOR_RANK];
    for (int axis = 0; axis < input.rank; axis++)
        dims[axis] = dim_names[axis] ? -1 : input.dims[axis];
    fusecl_builder_add_input(g->builder, name, input.type, input.rank, dims, dim_names);
    PUSH(&g->arena, g->inputs, input);
    return name;
}

const char *g_weight_data(TestGraph *g, const char *tensor, const void *data)
{
    const char *name = new_name(g);
    HostTensor weight = parse_tensor(g, tensor, data, NULL);
    fusecl_builder_add_constant(g->builder, name, weight.type, weight.rank, weight.dims, weight.data);
    return name;
}

const char *g_input(TestGraph *g, const char *tensor)
{
    return g_input_data(g, tensor, NULL);
}

const char *g_weight(TestGraph *g, const char *tensor)
{
    return g_weight_data(g, tensor, NULL);
}

const char *g_scalar(TestGraph *g, float value)
{
    return g_weight_data(g, "float32[]", &value);
}

const char *g_int_array(TestGraph *g, int count, const int64_t *values)
{
    return g_weight_data(g, arena_printf(&g->arena, "int64[%d]", count), values);
}

/* ---- Nodes ---- */

static void parse_list(TestGraph *g, const char *name, const char **text)
{
    VEC(int64_t) ints = {0};
    VEC(float) floats = {0};
    VEC(const char *) strings = {0};
    bool bracketed = accept(text, "["), all_ints = true;
    while (!(bracketed && accept(text, "]"))) {
        if (accept(text, "'")) {
            PUSH(&g->arena, strings, take_until(g, text, "'"));
            expect(text, "'");
        } else {
            char *int_end, *end;
            PUSH(&g->arena, ints, strtoll(*text, &int_end, 10));
            PUSH(&g->arena, floats, strtof(*text, &end));
            if (end == *text)
                fail_msg("expected a number or a quoted string at \"%s\"", *text);
            all_ints &= int_end == end;
            *text = end;
        }
        if (!bracketed)
            break;
        accept(text, ",");
    }
    if (strings.count)
        fusecl_builder_set_strings(g->builder, name, strings.at, (size_t)strings.count);
    else if (all_ints)
        fusecl_builder_set_ints(g->builder, name, ints.at, (size_t)ints.count);
    else
        fusecl_builder_set_floats(g->builder, name, floats.at, (size_t)floats.count);
}

static void parse_attributes(TestGraph *g, const char *text)
{
    while (*(text += strspn(text, " "))) {
        const char *name = take_until(g, &text, "=");
        expect(&text, "=");
        if (accept(&text, "<")) {
            HostTensor tensor = g_tensor(g, take_until(g, &text, ">"));
            expect(&text, ">");
            fusecl_builder_set_tensor(g->builder, name, tensor.type, tensor.rank, tensor.dims, tensor.data);
        } else {
            parse_list(g, name, &text);
        }
    }
}

const char **g_node(TestGraph *g, int output_count, const char *op, const char *attributes,
                    size_t input_count, const char *const *inputs)
{
    const char *domain = strstr(op, "::") ? take_until(g, &op, ":") : NULL;
    accept(&op, "::");
    const char **outputs = NEW_ARRAY(&g->arena, const char *, output_count);
    for (int i = 0; i < output_count; i++)
        outputs[i] = new_name(g);
    fusecl_builder_add_node(g->builder,
                            FUSECL_OPTIONS(fusecl_node_options, .op = op, .domain = domain, .inputs = inputs,
                                           .input_count = input_count, .outputs = outputs,
                                           .output_count = (size_t)output_count));
    parse_attributes(g, attributes ? attributes : "");
    return outputs;
}

void g_output(TestGraph *g, const char *value)
{
    fusecl_builder_add_output(g->builder, value);
}
