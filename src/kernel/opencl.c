/* The kernel IR as OpenCL C: a kernel's parameters, its blocks, and the names of its values. spell.c has the
 * text of each instruction.
 *
 * A short value with one use is written where it is used, and the rest get names. The driver may not contract
 * a product and a sum, since it would do so in one copy of a value and not in another. */
#include "kernel/opencl.h"

#include "base/arith.h"
#include "kernel/spell.h"

#include <inttypes.h>
#include <string.h>

enum { MAX_INLINE = 72, MAX_INLINE_CONSTANT = 26 };

/* ---- Blocks ---- */

static void find_users(Writer *w, const Block *block)
{
    for (int i = 0; i < block->body.count; i++) {
        const Inst *inst = block->body.at[i];
        for (int k = 0; inst_is_alive(inst) && k < inst->operand_count; k++) {
            Written *written = &w->insts[inst->operands[k]->serial];
            written->user = inst;
            written->conditional |= inst->opcode == INST_MAP && inst->op == OP_SELECT && k;
            written->repeated |= spell_repeats(w, inst, k);
        }
        if (inst->inner)
            find_users(w, inst->inner);
    }
}

static bool has_one_user_nearby(const Writer *w, const Inst *inst)
{
    const Written *written = &w->insts[inst->serial];
    return inst->uses == 1 && !written->repeated && written->user->block == inst->block;
}

/* Whether the load at this position would give the same wherever in the block its text may end up. */
static bool may_sink(const Writer *w, const Block *block, int position)
{
    const Inst *load = block->body.at[position], *last = load;
    if (!load->memory->last_store)
        return true;
    while (!inst_is_statement(last) && has_one_user_nearby(w, last))
        last = w->insts[last->serial].user;
    for (int i = position; block->body.at[i] != last; i++) {
        const Inst *between = block->body.at[i];
        if (inst_is_statement(between) && (!between->memory || between->memory == load->memory))
            return false;
    }
    return !last->inner;
}

static bool is_inlined(const Writer *w, const Block *block, int position)
{
    const Inst *inst = block->body.at[position];
    const Written *written = &w->insts[inst->serial];
    size_t length = strlen(written->code.text);
    if (inst->constant && length <= MAX_INLINE_CONSTANT)
        return true;
    if (inst->memory && inst->memory->space == SPACE_PRIVATE && inst->memory->last_store == inst->after)
        return true; /* the variable has its last value */
    if (!has_one_user_nearby(w, inst) || length > MAX_INLINE || inst->opcode == INST_SUB_GROUP_SUM ||
        (written->loads && written->conditional)) /* a load within ?: would be a branch */
        return false;
    return !inst->memory || may_sink(w, block, position);
}

static bool is_cursor(const Inst *inst)
{
    return inst->opcode == INST_CURSOR && inst_is_alive(inst);
}

static void start_cursors(Writer *w, const Block *loop)
{
    for (int i = 0; i < loop->body.count; i++) {
        const Inst *inst = loop->body.at[i];
        if (!is_cursor(inst))
            continue;
        const char *name = fresh_name(w, inst->stem);
        text_printf(&w->body, "%*sglobal const %s *%s = &%s[%s];\n", 4 * loop->depth, "",
                    spell_type(w, inst->memory->type, 1), name, w->memories[inst->memory->serial],
                    operand(w, inst, 1).text);
        w->insts[inst->serial].code = (Code){name, WHOLE};
    }
}

static void step_cursors(Writer *w, const Block *loop)
{
    for (int i = 0; i < loop->body.count; i++)
        if (is_cursor(loop->body.at[i]))
            text_printf(&w->body, "%*s%s += %s;\n", 4 * (loop->depth + 1), "",
                        w->insts[loop->body.at[i]->serial].code.text, operand(w, loop->body.at[i], 2).text);
}

static void write_block(Writer *w, const Block *block)
{
    int indent = 4 * (block->depth + 1);
    for (int i = 0; i < block->body.count; i++) {
        const Inst *inst = block->body.at[i];
        Written *written = &w->insts[inst->serial];
        if (!inst_is_alive(inst) || written->code.text)
            continue;
        if (inst->inner)
            start_cursors(w, inst->inner);
        if (inst->inner && inst->inner->rolled)
            text_printf(&w->body, "%*s#pragma unroll 1\n", indent, "");
        if (inst_is_statement(inst)) {
            text_printf(&w->body, "%*s%s%s\n", indent, "", spell_statement(w, inst),
                        inst->inner ? " {" : ";");
            if (inst->inner) {
                write_block(w, inst->inner);
                step_cursors(w, inst->inner);
                text_printf(&w->body, "%*s}\n", indent, "");
            }
            continue;
        }
        written->code = spell_value(w, inst);
        written->loads =
            inst->opcode == INST_BROADCAST || (inst->memory && inst->memory->space != SPACE_PRIVATE);
        for (int k = 0; k < inst->operand_count; k++)
            written->loads |= w->insts[inst->operands[k]->serial].loads;
        if (!is_inlined(w, block, i)) {
            const char *name = fresh_name(w, inst->stem);
            text_printf(&w->body, "%*s%s %s = %s;\n", indent, "", spell_type(w, inst->type, inst->lanes),
                        name, written->code.text);
            written->code = (Code){name, WHOLE};
            written->loads = false;
        }
    }
}

/* ---- The kernel ---- */

static void write_parameter(Writer *w, const char *kind, const char *name)
{
    text_printf(&w->parameters, "%s\n    %s %s", w->parameters.length ? "," : "", kind, name);
    text_printf(&w->arguments, "%s, ", name);
}

/* Returns how many of them are sizes. */
static int write_parameters(Writer *w, const Kernel *k)
{
    int count = 0, sizes = 0;
    for (int i = 0; i < k->memories.count; i++) {
        const Memory *memory = k->memories.at[i];
        if (!memory_is_argument(memory))
            continue;
        const char *kind = memory->space == SPACE_IMAGE
                               ? "read_only image1d_buffer_t"
                               : FORMAT(w, "global %s%s *restrict", memory->last_store ? "" : "const ",
                                        spell_type(w, memory->type, 1));
        w->memories[i] = FORMAT(w, "%s%d", memory->last_store ? "out" : "in", count++);
        write_parameter(w, kind, w->memories[i]);
        text_printf(&w->convoy_arguments, "BUFFER(%d), ", count - 1);
    }
    for (int i = 0; i < k->sizes.count; i++) {
        const Inst *size = k->sizes.at[i];
        if (!size->uses)
            continue;
        text_printf(&w->convoy_arguments, "SIZE(%d), ", count + sizes);
        w->insts[size->serial].code = CODE(w, WHOLE, "n%d", sizes++);
        write_parameter(w, spell_type(w, size->type, 1), w->insts[size->serial].code.text);
    }
    return sizes;
}

/* An array of halves is declared as bits, since few devices have the type for more than pointers. */
static void write_arrays(Writer *w, const Kernel *k)
{
    for (int i = 0; i < k->memories.count; i++) {
        const Memory *memory = k->memories.at[i];
        if (memory->space != SPACE_LOCAL || !memory->uses)
            continue;
        bool half = memory->type == FUSECL_FLOAT16;
        const char *name = fresh_name(w, memory->stem);
        const char *type = spell_type(w, half ? FUSECL_UINT16 : memory->type, 1);
        text_printf(&w->arrays, "    local %s %s[%" PRId64 "] __attribute__((aligned(64)));\n", type, name,
                    memory->count);
        text_printf(&w->array_parameters, ",\n    local %s *restrict %s", type, name);
        text_printf(&w->arguments, "%s, ", name);
        text_printf(&w->convoy_arguments, "LOCAL(%" PRId64 "), ", w->local_bytes);
        w->local_bytes += align_up(type_bytes(memory->type, memory->count), 64);
        w->memories[i] = half ? FORMAT(w, "((local half *)%s)", name) : name;
    }
}

static const char *extension(Writer *w, bool used, const char *name)
{
    return used ? FORMAT(w, "#pragma OPENCL EXTENSION %s : enable\n", name) : "";
}

static const char *register_width(const Writer *w)
{
    return w->dialect->wide_registers ? "__attribute__((min_vector_width(512)))\n" : "";
}

/* Makes the body a helper, and returns its name. PoCL 3 copies a kernel into three entry points, and
 * optimises each, but leaves a function single unless it asks for its place in the range. The function may
 * not be static: the local arrays would be propagated into it, and PoCL crashes on those outside a kernel.
 *
 * This form can cost a hundredth of a kernel's time. So it is only for convoys, and for kernels that take
 * sizes, which come in several variants or run only once. */
static const char *outline(Writer *w, const char *title)
{
    const char *definition = FORMAT(w, "(%s%s,\n    size_t global_id)\n{\n%s}\n", text_string(&w->parameters),
                                    text_string(&w->array_parameters), text_string(&w->body));
    uint64_t hash = hash_mix(hash_string(definition), hash_string(text_string(&w->arrays)));
    const char *name = FORMAT(w, "%s_item_%012" PRIx64, title, hash >> 16);
    text_printf(&w->helpers,
                "#ifndef HAVE_%s\n#define HAVE_%s\n__attribute__((noinline))\n%svoid %s%s#endif\n\n", name,
                name, register_width(w), name, definition);
    return name;
}

void kernel_write(const Kernel *k, const Dialect *dialect, const char *title, bool for_convoy, Arena *arena,
                  Step *step)
{
    Writer writer = {.arena = k->arena,
                     .dialect = dialect,
                     .insts = NEW_ARRAY(k->arena, Written, k->serial),
                     .memories = NEW_ARRAY(k->arena, const char *, k->memories.count),
                     .helpers.arena = k->arena,
                     .parameters.arena = k->arena,
                     .arrays.arena = k->arena,
                     .body.arena = k->arena,
                     .array_parameters.arena = k->arena,
                     .arguments.arena = k->arena,
                     .convoy_arguments.arena = k->arena},
           *w = &writer;
    find_users(w, k->root);
    int sizes = write_parameters(w, k);
    w->is_outlined = dialect->outlines && (sizes || for_convoy) && k->group_size == 1;
    write_arrays(w, k);
    write_block(w, k->root);
    const char *function = w->is_outlined ? outline(w, title) : NULL;
    const char *body = function
                           ? FORMAT(w, "    %s(%sget_global_id(0));\n", function, text_string(&w->arguments))
                           : text_string(&w->body);
    const char *definition =
        FORMAT(w, "(%s)\n{\n%s%s}\n", text_string(&w->parameters), text_string(&w->arrays), body);

    const char *preamble =
        FORMAT(w, "#pragma OPENCL FP_CONTRACT OFF\n%s%s%s%s", extension(w, w->uses_float16, "cl_khr_fp16"),
               extension(w, w->uses_float64, "cl_khr_fp64"),
               extension(w, w->uses_sub_groups, "cl_khr_subgroups"), text_string(&w->helpers));
    const char *head = FORMAT(
        w, "%s%s%s%s%s", preamble, w->rounds_exactly ? "/* Needs correctly rounded division. */\n" : "",
        k->group_size ? FORMAT(w, "__attribute__((reqd_work_group_size(%d, 1, 1)))\n", k->group_size) : "",
        w->reads_blocks ? FORMAT(w, "__attribute__((intel_reqd_sub_group_size(%d)))\n", BLOCK_LANES) : "",
        register_width(w));
    uint64_t hash = hash_mix(hash_string(head), hash_string(definition));
    step->name = arena_printf(arena, "%s_%012" PRIx64, title, hash >> 16);
    step->source = arena_printf(arena, "%skernel void %s%s", head, step->name, definition);
    step->needs =
        (w->rounds_exactly ? NEEDS_EXACT_DIVISION : 0) | (w->uses_sub_groups ? NEEDS_SUB_GROUPS : 0);
    if (!function || !for_convoy)
        return;
    Routine routine = {strlen(preamble),
                       arena_printf(arena, "%s(%sitem);", function, text_string(&w->convoy_arguments)),
                       w->local_bytes};
    step->routine = COPY_ARRAY(arena, Routine, &routine, 1);
}
