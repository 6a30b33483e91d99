#include "support/session.h"

#include "base/text.h"
#include "ir/scalar.h"
#include "support/host.h"

#include <math.h>

fusecl_tensor *tensor_from(fusecl_device *device, HostTensor source)
{
    fusecl_tensor *tensor;
    assert_ok(
        fusecl_tensor_create(device, source.type, source.rank, source.dims, source.data, &tensor, &error));
    return tensor;
}

TestSession *s_new_on(fusecl_device *device, TestGraph *g, const fusecl_session_options *options)
{
    TestSession *s = NEW(&g->arena, TestSession);
    *s = (TestSession){.graph = g,
                       .input_count = (size_t)g->inputs.count,
                       .output_count = fusecl_model_output_count(g_model(g))};
    assert_ok(fusecl_session_create(device, g_model(g), options, &s->session, &error));
    s->inputs = NEW_ARRAY(&g->arena, fusecl_tensor *, s->input_count);
    s->outputs = NEW_ARRAY(&g->arena, fusecl_tensor *, s->output_count);
    for (size_t i = 0; i < s->input_count; i++)
        s->inputs[i] = tensor_from(device, g->inputs.at[i]);
    return s;
}

TestSession *s_new(TestGraph *g, const fusecl_session_options *options)
{
    fusecl_device *device;
    assert_ok(fusecl_device_open(NULL, &device, &error));
    TestSession *s = s_new_on(device, g, options);
    s->device = device;
    return s;
}

void s_free(TestSession *s)
{
    for (size_t i = 0; i < s->input_count; i++)
        fusecl_tensor_release(s->inputs[i]);
    for (size_t k = 0; k < s->output_count; k++)
        fusecl_tensor_release(s->outputs[k]);
    fusecl_session_release(s->session);
    fusecl_device_release(s->device);
    g_free(s->graph);
}

fusecl_status s_try_plan(TestSession *s, const fusecl_plan **plan, fusecl_error *error)
{
    return fusecl_session_plan(s->session, s->inputs, s->input_count, plan, error);
}

fusecl_status s_try_run(TestSession *s, fusecl_error *error)
{
    return fusecl_session_run(s->session, s->inputs, s->input_count, s->outputs, s->output_count, error);
}

const fusecl_plan *s_plan(TestSession *s)
{
    const fusecl_plan *plan;
    assert_ok(s_try_plan(s, &plan, &error));
    return plan;
}

const char *s_steps(TestSession *s)
{
    const fusecl_plan *plan = s_plan(s);
    Text text = {.arena = &s->graph->arena};
    for (size_t i = 0; i < plan->step_count; i++) {
        const fusecl_step *step = plan->steps[i];
        text_printf(&text, "%s%s(", i ? " " : "", step->backend ? step->backend : step->kind);
        for (size_t k = 0; k < step->node_count; k++)
            text_printf(&text, "%s%s", k ? " " : "", step->nodes[k]->name);
        text_printf(&text, ")");
    }
    return text_string(&text);
}

void assert_tensor(fusecl_tensor *tensor, HostTensor wanted)
{
    const fusecl_tensor_info *info = fusecl_tensor_get_info(tensor);
    assert_int_equal(info->type, wanted.type);
    assert_int_equal(info->rank, wanted.rank);
    for (int axis = 0; axis < wanted.rank; axis++)
        assert_int_equal(info->dims[axis], wanted.dims[axis]);
    const void *data;
    assert_ok(fusecl_tensor_read(tensor, &data, &error));
    if (!type_is_float(wanted.type)) {
        assert_memory_equal(data, wanted.data, info->bytes);
        return;
    }

    double largest = 0;
    for (int64_t i = 0; i < wanted.count; i++) {
        double value = scalar_load(wanted.type, wanted.data, i).f;
        largest = isfinite(value) ? fmax(largest, fabs(value)) : largest;
    }
    int bits = fusecl_type_bits(wanted.type);
    double tolerance = largest * (bits == 64 ? 1e-12 : bits == 32 ? 1e-5 : 1e-2);
    for (int64_t i = 0; i < wanted.count; i++) {
        double got = scalar_load(wanted.type, data, i).f, want = scalar_load(wanted.type, wanted.data, i).f;
        if (!(got == want || fabs(got - want) <= tolerance || (isnan(got) && isnan(want))))
            fail_msg("element %lld is %.9g, not %.9g", (long long)i, got, want);
    }
}

void s_check(TestSession *s)
{
    assert_ok(s_try_run(s, &error));
    Arena *arena = arena_child(&s->graph->arena);
    HostTensor *inputs = NEW_ARRAY(arena, HostTensor, s->input_count);
    for (size_t i = 0; i < s->input_count; i++) {
        const fusecl_tensor_info *info = fusecl_tensor_get_info(s->inputs[i]);
        inputs[i] = (HostTensor){info->type, info->rank, info->dims, (int64_t)info->count, NULL};
        assert_ok(fusecl_tensor_read(s->inputs[i], &inputs[i].data, &error));
    }
    const HostTensor *wanted;
    assert_ok(!(wanted = host_run(arena, g_model(s->graph), inputs, (int)s->input_count, &error)));
    for (size_t k = 0; k < s->output_count; k++)
        assert_tensor(s->outputs[k], wanted[k]);
    arena_free(arena);
}
