/* The kernel IR as OpenCL C. A short value with one use is written where it is used; the rest get names. */
#include "codegen/kernel.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_INLINE = 72, MAX_INLINE_CONSTANT = 26 };

typedef struct Printer {
    Arena *arena;
    Text helpers, body;
    int names;
    bool uses_float16, uses_float64;
} Printer;

static const char *const TYPE_NAMES[] = {
    [FUSECL_BOOL] = "int",     [FUSECL_INT8] = "char",     [FUSECL_UINT8] = "uchar",
    [FUSECL_INT16] = "short",  [FUSECL_UINT16] = "ushort", [FUSECL_INT32] = "int",
    [FUSECL_UINT32] = "uint",  [FUSECL_INT64] = "long",    [FUSECL_UINT64] = "ulong",
    [FUSECL_FLOAT16] = "half", [FUSECL_FLOAT32] = "float", [FUSECL_FLOAT64] = "double",
};

static const char *width(Printer *p, int lanes)
{
    return lanes > 1 ? arena_printf(p->arena, "%d", lanes) : "";
}

static const char *type_name(Printer *p, Type type, int lanes)
{
    p->uses_float64 |= type == FUSECL_FLOAT64;
    return arena_printf(p->arena, "%s%s", TYPE_NAMES[type], width(p, lanes));
}

/* How loosely an expression holds together: the same order as C's operators. */
typedef enum Binding { WHOLE, PREFIX, PRODUCT, SUM, LOOSE, ENCLOSED } Binding;

static Binding binding_of(char symbol)
{
    return symbol == '*' || symbol == '/' || symbol == '%' ? PRODUCT
           : symbol == '+' || symbol == '-'                ? SUM
                                                           : LOOSE;
}

static Binding loosest_operator(const char *text)
{
    Binding loosest = strchr("-!~(*", *text) ? PREFIX : WHOLE;
    for (int depth = 0; *text; text++) {
        depth += (*text == '(' || *text == '[') - (*text == ')' || *text == ']');
        if (!depth && *text == ' ') {
            loosest = binding_of(text[1]) > loosest ? binding_of(text[1]) : loosest;
            text = strchr(text + 1, ' ');
        }
    }
    return loosest;
}

/* The loosest expression that needs no parentheses in the hole from `start` to `end`. */
static Binding room_in(const char *text, const char *start, const char *end)
{
    char before = start == text ? '(' : start[-1] == ' ' ? start[-2] : start[-1];
    bool assigned = before == '=' && (start[-3] == ' ' || start[-3] == '+');
    Binding left = strchr("([,", before) || assigned ? ENCLOSED
                   : start[-1] == ' '                ? binding_of(before) - 1
                                                     : WHOLE;
    Binding right = strchr(")],;", *end)          ? ENCLOSED
                    : *end != ' '                 ? WHOLE
                    : binding_of(end[1]) == LOOSE ? SUM
                                                  : binding_of(end[1]);
    return left < right ? left : right;
}

static const char *name_of(Printer *p, Inst *inst)
{
    if (!inst->printed)
        inst->printed = arena_printf(p->arena, "%s%d", inst->stem, p->names++);
    return inst->printed;
}

static const char *fill_holes(Printer *p, const Inst *inst)
{
    Text text = {.arena = p->arena};
    const char *rest = inst->text;
    for (const char *hole; (hole = strchr(rest, '$'));) {
        text_append(&text, rest, (size_t)(hole - rest));
        if (hole[1] == 'T' || hole[1] == 'N') {
            text_add(&text, hole[1] == 'T' ? type_name(p, inst->type, inst->lanes) : width(p, inst->lanes));
            rest = hole + 2;
            continue;
        }
        const char *operand = name_of(p, inst->operands[strtol(hole + 1, (char **)&rest, 10)]);
        if (loosest_operator(operand) > room_in(inst->text, hole, rest))
            text_printf(&text, "(%s)", operand);
        else
            text_add(&text, operand);
    }
    text_add(&text, rest);
    return text_string(&text);
}

/* A helper is written for floatN, after a comment. Kernels share programs, so each copy is guarded by the
 * name that it defines. */
static void print_helper(Printer *p, const Inst *inst, const char *call)
{
    const char *guard = arena_printf(p->arena, "HAVE_%.*s\n", (int)strcspn(call, "("), call);
    if (strstr(text_string(&p->helpers), guard))
        return;
    text_printf(&p->helpers, "#ifndef %s#define %s", guard, guard);
    for (const char *c = strstr(inst->helper, "*/\n") + 3; *c; c++)
        if (*c == 'N' && (c[-1] == 't' || c[-1] == 'f')) /* floatN, uintN, halfN */
            text_printf(&p->helpers, "%s", width(p, inst->lanes));
        else
            text_append(&p->helpers, c, 1);
    text_printf(&p->helpers, "#endif\n\n");
}

static bool is_inlined(const Inst *inst, const char *text)
{
    if (inst->kind != INST_VALUE || (inst->named && !inst->constant))
        return false;
    return (inst->constant && strlen(text) <= MAX_INLINE_CONSTANT) ||
           (inst->uses == 1 && inst->user == inst->block && strlen(text) <= MAX_INLINE);
}

static void print_block(Printer *p, const Block *block)
{
    int indent = 4 * (block->depth + 1);
    for (int i = 0; i < block->body.count; i++) {
        Inst *inst = block->body.at[i];
        if (inst->kind != INST_STATEMENT && !inst->uses)
            continue;
        const char *text = fill_holes(p, inst);
        p->uses_float16 |= inst->kind == INST_VALUE && inst->type == FUSECL_FLOAT16;
        if (inst->helper)
            print_helper(p, inst, text);
        if (inst->inner && inst->inner->rolled)
            text_printf(&p->body, "%*s#pragma unroll 1\n", indent, "");
        if (inst->inner) {
            text_printf(&p->body, "%*s%s {\n", indent, "", text);
            print_block(p, inst->inner);
            text_printf(&p->body, "%*s}\n", indent, "");
        } else if (inst->kind == INST_STATEMENT) {
            text_printf(&p->body, "%*s%s;\n", indent, "", text);
        } else if (is_inlined(inst, text)) {
            p->uses_float64 |= inst->type == FUSECL_FLOAT64;
            inst->printed = text;
        } else {
            text_printf(&p->body, "%*s%s %s = %s;\n", indent, "", type_name(p, inst->type, inst->lanes),
                        name_of(p, inst), text);
        }
    }
}

static bool is_local(const Parameter *parameter)
{
    return parameter->buffer && parameter->buffer->kind == BUFFER_LOCAL;
}

/* An array of halves is declared as bits, since few devices have the type for more than pointers. */
static void print_arrays(Printer *p, const Kernel *k)
{
    for (int i = 0; i < k->parameters.count; i++) {
        Inst *name = k->parameters.at[i]->name;
        if (!name->uses || !is_local(k->parameters.at[i]))
            continue;
        bool half = name->type == FUSECL_FLOAT16;
        name->stem = "tile";
        text_printf(&p->body, "    local %s %s[%" PRId64 "] __attribute__((aligned(64)));\n",
                    type_name(p, half ? FUSECL_UINT16 : name->type, 1), name_of(p, name),
                    k->parameters.at[i]->buffer->bytes / type_bytes(name->type, 1));
        if (half)
            name->printed = arena_printf(p->arena, "(local half *)%s", name->printed);
    }
}

/* Buffers come first, then sizes. */
static void print_parameters(Printer *p, const Kernel *k, Arena *arena, Step *step)
{
    const char *separator = "(\n    ";
    for (int sizes = 0; sizes < 2; sizes++)
        for (int i = 0; i < k->parameters.count; i++) {
            const Parameter *parameter = k->parameters.at[i];
            Inst *name = parameter->name;
            if (!name->uses || sizes != !parameter->buffer || is_local(parameter))
                continue;
            const char *type = type_name(p, name->type, 1);
            if (sizes) {
                name->printed = arena_printf(p->arena, "n%d", step->sizes.count);
                text_printf(&p->body, "%s%s %s", separator, type, name->printed);
                PUSH(arena, step->sizes, parameter->dim->value);
            } else {
                name->printed =
                    arena_printf(p->arena, "%s%d", parameter->written ? "out" : "in", step->arguments.count);
                const char *kind = parameter->image ? "read_only image1d_buffer_t"
                                                    : arena_printf(p->arena, "global %s%s *restrict",
                                                                   parameter->written ? "" : "const ", type);
                text_printf(&p->body, "%s%s %s", separator, kind, name->printed);
                PUSH(arena, step->arguments,
                     (Argument){parameter->buffer, parameter->written, 0, parameter->image});
            }
            separator = ",\n    ";
        }
    text_printf(&p->body, ")\n");
}

void kernel_print(Kernel *k, const char *title, const char *attributes, Arena *arena, Step *step)
{
    Printer p = {.arena = k->arena, .helpers.arena = k->arena, .body.arena = k->arena};
    print_parameters(&p, k, arena, step);
    text_printf(&p.body, "{\n");
    print_arrays(&p, k);
    print_block(&p, k->root);
    text_printf(&p.body, "}\n");

    uint64_t hash = hash_mix(hash_string(attributes), hash_string(text_string(&p.body)));
    step->name = arena_printf(arena, "%s_%012" PRIx64, title, hash >> 16);
    step->source = arena_printf(arena, "%s%s%s%skernel void %s%s",
                                p.uses_float16 ? "#pragma OPENCL EXTENSION cl_khr_fp16 : enable\n" : "",
                                p.uses_float64 ? "#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n" : "",
                                text_string(&p.helpers), attributes, step->name, text_string(&p.body));
}
