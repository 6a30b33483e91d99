#include "backend.h"

#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CL(name) FUSECL_CL(context->device, name)

static const char *const SOURCE =
    "kernel void residual(global const float *x, global const float *weights, global const float *bias,\n"
    "                     global const float *skip, global float *y, int8 size)\n"
    "{\n"
    "    int channels = size.s0, filters = size.s1, height = size.s2, width = size.s3, taps = size.s4;\n"
    "    int i = get_global_id(0), column = i % width, row = i / width % height;\n"
    "    int filter = i / (width * height) % filters, image = i / (width * height * filters);\n"
    "    float sum = bias[filter] + skip[i];\n"
    "    for (int c = 0; c < channels; c++)\n"
    "        for (int t = 0; t < taps * taps; t++) {\n"
    "            int v = row + t / taps - taps / 2, u = column + t % taps - taps / 2;\n"
    "            if (v >= 0 && v < height && u >= 0 && u < width)\n"
    "                sum += x[((image * channels + c) * height + v) * width + u] *\n"
    "                       weights[(filter * channels + c) * taps * taps + t];\n"
    "        }\n"
    "    y[i] = sum < 0 ? 0 : sum;\n"
    "}\n"
    "kernel void squared_length(global const float *x, global float *y, int8 size)\n"
    "{\n"
    "    int i = get_global_id(0), length = size.s0;\n"
    "    float sum = 0;\n"
    "    for (int k = 0; k < length; k++)\n"
    "        sum += x[i * length + k] * x[i * length + k];\n"
    "    y[i] = sum;\n"
    "}\n";

static fusecl_status refuse(fusecl_error *error, fusecl_status status, const char *message)
{
    snprintf(error->message, sizeof error->message, "%s", message);
    return status;
}

static fusecl_status check_opencl(cl_int code, fusecl_error *error)
{
    if (code)
        snprintf(error->message, sizeof error->message, "OpenCL error %d", code);
    return code ? FUSECL_DEVICE_ERROR : FUSECL_OK;
}

/* The region's state is its kernel. `size` is the argument that follows the buffers. */
static fusecl_status build(const fusecl_backend_context *context, fusecl_region *region, const char *name,
                           const cl_int8 *size, fusecl_error *error)
{
    const char *source = SOURCE;
    cl_int code;
    cl_program program = CL(clCreateProgramWithSource)(context->opencl->context, 1, &source, NULL, &code);
    if (code)
        return check_opencl(code, error);
    code = CL(clBuildProgram)(program, 1, &context->opencl->device, "", NULL, NULL);
    cl_kernel kernel = code ? NULL : CL(clCreateKernel)(program, name, &code);
    CL(clReleaseProgram)(program);
    if (kernel && (code = CL(clSetKernelArg)(kernel, (cl_uint)region->input_count + 1, sizeof *size, size)))
        CL(clReleaseKernel)(kernel);
    region->state = kernel;
    return check_opencl(code, error);
}

/* ---- Conv + BatchNormalization + Add + Relu ---- */

static bool all_are(const fusecl_node *node, const char *name, int64_t wanted, int64_t otherwise)
{
    const fusecl_attribute *attribute = fusecl_node_attribute(node, name);
    for (size_t i = 0; attribute && i < attribute->count; i++)
        if (!attribute->ints || attribute->ints[i] != wanted)
            return false;
    return attribute || wanted == otherwise;
}

/* The kernel takes square filters that keep an image's size, and a skip that needs no broadcasting. */
static bool check_residual(const fusecl_backend_context *context, const fusecl_node *block)
{
    (void)context;
    const fusecl_value *weights = fusecl_node_capture(block, "weights"),
                       *y = fusecl_node_capture(block, "conv");
    const fusecl_node *conv = y->producer, *norm = fusecl_node_capture(block, "norm")->producer;
    const fusecl_value *skip = fusecl_node_capture(block, "skip");
    for (size_t i = 0; i < block->input_count; i++)
        if (block->inputs[i]->type != FUSECL_FLOAT32 || block->inputs[i]->count > INT_MAX)
            return false;
    return weights->rank == 4 && weights->dims[2] == weights->dims[3] && weights->dims[2] % 2 &&
           all_are(conv, "pads", weights->dims[2] / 2, 0) && all_are(conv, "strides", 1, 1) &&
           all_are(conv, "dilations", 1, 1) && all_are(conv, "group", 1, 1) &&
           !fusecl_node_attribute(conv, "auto_pad") && all_are(norm, "training_mode", 0, 0) &&
           norm->output_count == 1 && norm->inputs[1]->rank == 1 && skip->rank == 4 &&
           !memcmp(skip->dims, y->dims, 4 * sizeof *y->dims);
}

static float element(const fusecl_node *block, const char *capture, size_t index)
{
    const fusecl_value *constant = fusecl_node_capture(block, capture);
    float value = 0;
    if (constant)
        memcpy(&value, (const char *)constant->data + index * sizeof value, sizeof value);
    return value;
}

/* Rewrites the region: the normalisation goes into new weights and a bias, and only those reach the device.
 */
static bool fold_norm(fusecl_region *region, const fusecl_node *block)
{
    const fusecl_value *weights = fusecl_node_capture(block, "weights");
    const fusecl_attribute *given =
        fusecl_node_attribute(fusecl_node_capture(block, "norm")->producer, "epsilon");
    float epsilon = given && given->floats ? given->floats[0] : 1e-5f;
    size_t filters = (size_t)weights->dims[0], each = weights->count / filters;
    float *folded = malloc((weights->count + filters) * sizeof *folded);
    if (!folded)
        return false;
    float *bias = folded + weights->count;
    for (size_t f = 0; f < filters; f++) {
        float gain = element(block, "scale", f) / sqrtf(element(block, "variance", f) + epsilon);
        bias[f] = (element(block, "bias", f) - element(block, "mean", f)) * gain + element(block, "shift", f);
        for (size_t i = f * each; i < (f + 1) * each; i++)
            folded[i] = element(block, "weights", i) * gain;
    }
    const fusecl_value *inputs[] = {
        fusecl_node_capture(block, "x"),
        fusecl_region_add_constant(region, FUSECL_FLOAT32, 4, weights->dims, folded),
        fusecl_region_add_constant(region, FUSECL_FLOAT32, 1, weights->dims, bias),
        fusecl_node_capture(block, "skip"),
    };
    fusecl_region_set_inputs(region, inputs, 4);
    free(folded);
    return true;
}

static fusecl_status compile_residual(const fusecl_backend_context *context, fusecl_region *region,
                                      fusecl_error *error)
{
    const fusecl_node *block = region->nodes[0];
    if (!fold_norm(region, block))
        return refuse(error, FUSECL_OUT_OF_MEMORY, "out of host memory");
    const int64_t *weights = fusecl_node_capture(block, "weights")->dims, *y = region->outputs[0]->dims;
    cl_int8 size = {{(cl_int)weights[1], (cl_int)y[1], (cl_int)y[2], (cl_int)y[3], (cl_int)weights[2]}};
    return build(context, region, "residual", &size, error);
}

/* ---- example::SquaredLength ---- */

static fusecl_status infer_length(const fusecl_backend_context *context, const fusecl_node *node,
                                  fusecl_shape *shapes, fusecl_error *error)
{
    (void)context;
    const fusecl_value *x = node->input_count == 1 && node->output_count == 1 ? node->inputs[0] : NULL;
    if (!x || x->type != FUSECL_FLOAT32 || x->rank < 1)
        return refuse(error, FUSECL_INVALID_MODEL, "it takes one float32 tensor with an axis, and gives one");
    shapes[0] = (fusecl_shape){.type = x->type, .rank = x->rank - 1};
    memcpy(shapes[0].dims, x->dims, (size_t)shapes[0].rank * sizeof *x->dims);
    return FUSECL_OK;
}

static fusecl_status compile_length(const fusecl_backend_context *context, fusecl_region *region,
                                    fusecl_error *error)
{
    const fusecl_value *x = region->inputs[0];
    if (x->count > INT_MAX)
        return refuse(error, FUSECL_UNSUPPORTED, "the input is too large for 32-bit indices");
    return build(context, region, "squared_length", &(cl_int8){{(cl_int)x->dims[x->rank - 1]}}, error);
}

/* ---- The backend ---- */

static fusecl_status compile(const fusecl_backend_context *context, fusecl_region *region,
                             fusecl_error *error)
{
    bool is_residual = !strcmp(region->nodes[0]->op, "residual");
    return is_residual ? compile_residual(context, region, error) : compile_length(context, region, error);
}

static fusecl_status enqueue(const fusecl_backend_context *context, const fusecl_region *region,
                             const cl_mem *inputs, const cl_mem *outputs, cl_mem scratch, fusecl_error *error)
{
    (void)scratch;
    cl_kernel kernel = region->state;
    cl_int code = CL_SUCCESS;
    for (cl_uint i = 0; !code && i <= region->input_count; i++)
        code = CL(clSetKernelArg)(kernel, i, sizeof(cl_mem), i < region->input_count ? &inputs[i] : outputs);
    if (!code)
        code = CL(clEnqueueNDRangeKernel)(context->opencl->queue, kernel, 1, NULL, &region->outputs[0]->count,
                                          NULL, 0, NULL, NULL);
    return check_opencl(code, error);
}

static void release(const fusecl_backend_context *context, const fusecl_region *region)
{
    CL(clReleaseKernel)(region->state);
}

static const fusecl_pattern RESIDUAL = {
    .name = "residual",
    .text = "Relu(Add(norm=BatchNormalization("
            "             conv=(Conv(x=*, weights=const, bias=const) | Conv(x=*, weights=const)),"
            "             scale=const, shift=const, mean=const, variance=const),"
            "         skip=*))",
    .check = check_residual,
};

static const fusecl_operator LENGTH = {.op = "example::SquaredLength", .infer = infer_length};

const fusecl_backend example_backend = {
    .struct_size = sizeof example_backend,
    .name = "example",
    .patterns = &RESIDUAL,
    .pattern_count = 1,
    .operators = &LENGTH,
    .operator_count = 1,
    .no_merge = true,
    .compile = compile,
    .enqueue = enqueue,
    .release = release,
};
