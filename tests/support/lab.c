#include "support/lab.h"

#include "base/host.h"
#include "engine/inspect.h"
#include "ir/evaluate.h"
#include "lower/lower.h"
#include "runtime/executable.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

static Device *device;

int lab_open_device(void **state __attribute__((unused)))
{
    return fusecl_device_open(NULL, &device, NULL) == FUSECL_OK ? 0 : -1;
}

int lab_close_device(void **state __attribute__((unused)))
{
    fusecl_device_release(device);
    return 0;
}

Lab *lab_open(void)
{
    Lab *lab = calloc(1, sizeof *lab);
    assert_non_null(lab);
    lab->arena.trap = &lab->trap;
    lab->label = "";
    assert_int_equal(host_read(&lab->arena.host, NULL, NULL), FUSECL_OK);
    lab->x = NEW(&lab->arena, Exprs);
    lab->x->arena = &lab->arena;
    lab->ir = ir_create(&lab->arena, lab->x);
    if (device)
        lab->target = device->hardware.target;
    return lab;
}

void lab_close(Lab *lab)
{
    arena_free(&lab->arena);
    free(lab);
}

int64_t lab_random(Lab *lab, int64_t count)
{
    lab->seed = hash_mix(lab->seed, 1);
    return (int64_t)(lab->seed % (uint64_t)count);
}

Prim *lab_input(Lab *lab, Type type, const Shape *shape, const void *data)
{
    PUSH(&lab->arena, lab->inputs, data);
    return ir_input(lab->ir, lab->inputs.count - 1, type, shape);
}

void lab_output(Lab *lab, Prim *node)
{
    PUSH(&lab->arena, lab->ir->outputs, node);
}

void lab_lower(Lab *lab, TestGraph *g, bool no_fuse)
{
    InputType *types = NEW_ARRAY(&lab->arena, InputType, g->inputs.count);
    lab->inputs.count = 0;
    for (int i = 0; i < g->inputs.count; i++) {
        const HostTensor *tensor = &g->inputs.at[i];
        types[i] = (InputType){.type = tensor->type, .rank = tensor->rank};
        for (int axis = 0; axis < tensor->rank; axis++)
            types[i].dims[axis] = tensor->dims[axis];
        PUSH(&lab->arena, lab->inputs, tensor->data);
    }
    lab->ir = lower_model(&lab->arena, g_model(g), &(LowerOptions){.inputs = types, .no_fuse = no_fuse});
    lab->x = lab->ir->exprs;
}

static uint32_t choose_at_random(void *user, uint64_t key, const uint32_t *codes, int count)
{
    (void)key;
    return codes[lab_random(user, count)];
}

static void verify_pass(void *user, Compilation *c)
{
    Lab *lab = user;
    if (lab->after_pass)
        lab->after_pass(lab, c);
    const char *broken = compilation_verify(c);
    if (!broken)
        return;
    Text text = {.arena = &lab->arena};
    compilation_print(&text, c);
    fail_msg("%s%safter %s: %s", text_string(&text), lab->label, c->pass->name, broken);
}

const Plan *lab_compile(Lab *lab)
{
    return compile_graph(lab->ir, &lab->target,
                         lab->any_candidate ? &(Tuner){.choose = choose_at_random, .user = lab} : lab->tuner,
                         &(Observer){verify_pass, lab});
}

static void destroy_tensor(void *resource)
{
    tensor_destroy(*(Tensor **)resource);
}

static Tensor *tensor_for(Arena *arena, const Buffer *buffer, const void *data)
{
    Tensor **tensor = arena_resource(arena, sizeof(Tensor *), destroy_tensor);
    int64_t dims[MAX_RANK] = {0};
    for (int axis = 0; axis < buffer->shape.rank; axis++)
        dims[axis] = buffer->shape.dims[axis]->present;
    *tensor = tensor_create(device, arena->trap);
    tensor_reshape(*tensor, arena->trap, buffer->type, buffer->shape.rank, dims, data);
    return *tensor;
}

const void *const *lab_run(Lab *lab, const Plan *plan)
{
    Arena *arena = arena_child(&lab->arena);
    Tensor **inputs = NEW_ARRAY(arena, Tensor *, lab->inputs.count),
           **outputs = NEW_ARRAY(arena, Tensor *, plan->outputs.count);
    for (int i = 0; i < plan->buffers.count; i++) {
        const Buffer *buffer = plan->buffers.at[i];
        if (buffer->kind == BUFFER_INPUT)
            inputs[buffer->number] = tensor_for(arena, buffer, lab->inputs.at[buffer->number]);
        if (buffer->kind ==
            BUFFER_OUTPUT) /* full of a pattern, so that an element that is never written shows */
            outputs[buffer->number] = tensor_for(
                arena, buffer,
                memset(NEW_ARRAY(arena, char, buffer_bytes(buffer)), 0x5a, (size_t)buffer_bytes(buffer)));
    }
    Stream stream = {.device = device, .queue = device->queue, .pools = pools_create(arena, device)};
    stream.convoy = convoy_create(arena, stream.pools);
    executable_run(executable_load(arena, arena_child(arena), (Plan *)plan, &stream), &lab->trap, inputs,
                   outputs);

    const void **results = NEW_ARRAY(&lab->arena, const void *, plan->outputs.count);
    for (int k = 0; k < plan->outputs.count; k++) {
        tensor_map(outputs[k], &lab->trap, device->queue, ACCESS_READ, true);
        results[k] = COPY_ARRAY(&lab->arena, char, outputs[k]->mapped, buffer_bytes(plan->outputs.at[k]));
    }
    arena_free(arena);
    return results;
}

static bool agrees(Type type, Scalar got, Scalar want, double tolerance)
{
    if (!type_is_float(type))
        return got.i == want.i;
    if (!isfinite(want.f))
        return isnan(want.f) ? isnan(got.f) : got.f == want.f;
    return fabs(got.f - want.f) <= tolerance * (1 + fabs(want.f));
}

static void show_plan(Lab *lab, const Plan *plan)
{
    Text text = {.arena = &lab->arena};
    ir_print(&text, lab->ir);
    for (int i = 0; i < plan->steps.count; i++)
        text_printf(&text, "\n%s\n%s", plan->steps.at[i]->schedule, plan->steps.at[i]->source);
    fprintf(stderr, "%s", text_string(&text));
}

void lab_check(Lab *lab, const Plan *plan, double tolerance)
{
    const void *const *results = lab_run(lab, plan);
    for (int k = 0; k < lab->ir->outputs.count; k++) {
        const Prim *node = lab->ir->outputs.at[k];
        const void *expected = ir_evaluate(&lab->arena, node, lab->inputs.at);
        Type type = node->type == FUSECL_BOOL ? FUSECL_UINT8 : node->type;
        for (int64_t i = 0; i < shape_count(&node->shape); i++) {
            Scalar got = scalar_load(type, results[k], i), want = scalar_load(type, expected, i);
            if (agrees(type, got, want, tolerance))
                continue;
            show_plan(lab, plan);
            if (type_is_float(type))
                fail_msg("%soutput %d[%" PRId64 "] is %.17g, not %.17g", lab->label, k, i, got.f, want.f);
            fail_msg("%soutput %d[%" PRId64 "] is %" PRId64 ", not %" PRId64, lab->label, k, i, got.i,
                     want.i);
        }
    }
}

const char *lab_groups(Lab *lab, const Plan *plan)
{
    Text text = {.arena = &lab->arena};
    for (int s = 0, shown = 0; s < plan->steps.count; s++) {
        const Step *step = plan->steps.at[s];
        if (step->at_load || !step_runs(step))
            continue;
        text_printf(&text, "%s[", shown++ ? " " : "");
        for (int i = 0; i < step->origins.count; i++)
            text_printf(&text, "%s%s", i ? " " : "", step->origins.at[i]->op);
        text_printf(&text, "]");
    }
    return text_string(&text);
}

int lab_launches(const Plan *plan)
{
    int count = 0;
    for (int s = 0; s < plan->steps.count; s++)
        count += !plan->steps.at[s]->at_load && step_runs(plan->steps.at[s]);
    return count;
}

const Plan *lab_try(Lab *lab, TestGraph *g)
{
    lab_lower(lab, g, false);
    const Plan *plan = lab_compile(lab);
    lab_check(lab, plan, 1e-5);
    return plan;
}

static void free_graph(void *resource)
{
    g_free(*(TestGraph **)resource);
}

TestGraph *lab_graph(Lab *lab)
{
    TestGraph **g = arena_resource(&lab->arena, sizeof(TestGraph *), free_graph);
    return *g = g_new(23);
}
