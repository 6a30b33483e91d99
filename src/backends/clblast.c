/* Matrix products by CLBlast. Some of its routines are avoided, since they can give wrong answers:
 * GemmStridedBatched ignores offsets and strides on its indirect path, Gemv keeps a stale NaN in its output
 * even when beta is zero, and Hgemm keeps its sums in float16. */
#include "forward.h"
#include "product.h"

#include <clblast_c.h>
#include <fusecl/clblast.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { AUTO_MIN_SIZE = 256 };
enum {
    CLBLAST_VERSION = CLBLAST_VERSION_MAJOR * 10000 + CLBLAST_VERSION_MINOR * 100 + CLBLAST_VERSION_PATCH
};

/* CLBlast's caches are global, and two threads that fill the same entry can make it throw. */
static pthread_mutex_t clblast_mutex = PTHREAD_MUTEX_INITIALIZER;

typedef struct Gemm {
    Product product;
    CLBlastTranspose a_transpose, b_transpose;
    size_t a_pitch, b_pitch;
    /* These have an entry for each pair of matrices. The factors are of the product's type. */
    size_t *a_offsets, *b_offsets, *c_offsets;
    void *alphas, *zeros;
    double memory[];
} Gemm;

#define SHAPE_ARGUMENTS(g) \
    CLBlastLayoutRowMajor, (g)->a_transpose, (g)->b_transpose, (g)->product.m, (g)->product.n, (g)->product.k

/* Expands to a call of the routine for the product's type. */
#define FOR_TYPE(g, CALL) ((g)->product.result->type == FUSECL_FLOAT32 ? CALL(S, float) : CALL(D, double))

static fusecl_status refuse(fusecl_error *error, fusecl_status status, const char *message)
{
    snprintf(error->message, sizeof error->message, "%s", message);
    return status;
}

/* Most of its codes are OpenCL's. */
static const char *explain(CLBlastStatusCode code)
{
    switch (code) {
    case CLBlastInvalidLocalNumDimensions:
    case CLBlastInvalidLocalThreadsTotal:
    case CLBlastInvalidLocalThreadsDim: return "its work-groups are larger than this device allows";
    case CLBlastInvalidLocalMemUsage: return "it needs more local memory than this device has";
    case CLBlastOpenCLBuildProgramFailure: return "the driver could not compile its kernels";
    case CLBlastTempBufferAllocFailure:
    case CLBlastOpenCLOutOfResources: return "the device ran out of memory or of another resource";
    default: return "it could not run a product on this device";
    }
}

static fusecl_status translate(CLBlastStatusCode code, fusecl_error *error)
{
    if (code == CLBlastSuccess)
        return FUSECL_OK;
    snprintf(error->message, sizeof error->message, "%s (CLBlast's status %d)", explain(code), code);
    return FUSECL_DEVICE_ERROR;
}

static bool claim(const fusecl_backend_context *context, const fusecl_node *composite)
{
    (void)context;
    Product product;
    return product_read(composite, &product);
}

/* Under the CPU's schedule, generated kernels are many times faster at every size. */
static bool is_large_on_a_gpu(const fusecl_backend_context *context, const fusecl_region *region)
{
    Product product;
    return strcmp(context->schedule, "cpu") != 0 && product_read(region->nodes[0], &product) &&
           product.m >= AUTO_MIN_SIZE && product.n >= AUTO_MIN_SIZE && product.k >= AUTO_MIN_SIZE;
}

static void query(const fusecl_backend_context *context, cl_device_info what, size_t size, void *answer)
{
    FUSECL_CL(context->device, clGetDeviceInfo)(context->opencl->device, what, size, answer, NULL);
}

static bool has_extension(const fusecl_backend_context *context, const char *name)
{
    size_t size = 0;
    FUSECL_CL(context->device, clGetDeviceInfo)
    (context->opencl->device, CL_DEVICE_EXTENSIONS, 0, NULL, &size);
    char *extensions = calloc(size + 1, 1);
    if (extensions)
        query(context, CL_DEVICE_EXTENSIONS, size, extensions);
    bool found = extensions && strstr(extensions, name);
    free(extensions);
    return found;
}

/* NULL, or why CLBlast cannot run it here. */
static const char *find_obstacle(const fusecl_backend_context *context, const Product *product)
{
#ifdef FORWARDS_OPENCL
    pthread_mutex_lock(&clblast_mutex);
    bool is_forwarded = forward_to(context->device);
    pthread_mutex_unlock(&clblast_mutex);
    if (!is_forwarded)
        return "it is bound to another OpenCL library already";
#endif
    if (product->result->type == FUSECL_FLOAT16)
        return "it would keep the sums of a float16 product in float16";
    if (product->result->type == FUSECL_FLOAT64 && !has_extension(context, "cl_khr_fp64"))
        return "the device has no cl_khr_fp64";
    if (CLBLAST_VERSION < 10602 && !strcmp(fusecl_device_get_info(context->device)->schedule, "mali"))
        return "Mali GPUs need CLBlast 1.6.2 or later, for faults in its preprocessor";
    if (product->a.value->count > INT_MAX || product->b.value->count > INT_MAX ||
        product->result->count > INT_MAX)
        return "a tensor has too many elements for its 32-bit indices";
    return NULL;
}

static Gemm *create_gemm(const Product *product)
{
    size_t count = product->count;
    Gemm *g = count < SIZE_MAX / 64 ? calloc(1, sizeof *g + count * (3 * sizeof(size_t) + 2 * sizeof(double)))
                                    : NULL;
    if (!g)
        return NULL;
    g->product = *product;
    g->a_transpose = product->a.transposed ? CLBlastTransposeYes : CLBlastTransposeNo;
    g->b_transpose = product->b.transposed ? CLBlastTransposeYes : CLBlastTransposeNo;
    g->a_pitch = product->a.transposed ? product->m : product->k;
    g->b_pitch = product->b.transposed ? product->k : product->n;
    g->alphas = g->memory;
    g->zeros = g->memory + count;
    g->a_offsets = (size_t *)(g->memory + 2 * count);
    g->b_offsets = g->a_offsets + count;
    g->c_offsets = g->b_offsets + count;
    for (size_t i = 0; i < count; i++) {
        g->a_offsets[i] = product_offset(product, &product->a, i);
        g->b_offsets[i] = product_offset(product, &product->b, i);
        g->c_offsets[i] = i * product->m * product->n;
        product_store_number(product, g->alphas, i, product->alpha);
    }
    return g;
}

/* The indirect path copies its matrices into padded ones, and always does so for those at an offset. */
static CLBlastStatusCode measure_scratch(const Gemm *g, size_t a_offset, size_t offset,
                                         cl_command_queue queue, size_t *bytes)
{
#define MEASURE(P, type)                                                                                 \
    CLBlast##P##GemmTempBufferSize(SHAPE_ARGUMENTS(g), a_offset, g->a_pitch, offset, g->b_pitch, offset, \
                                   g->product.n, &queue, bytes)
    pthread_mutex_lock(&clblast_mutex);
    CLBlastStatusCode code = FOR_TYPE(g, MEASURE);
    pthread_mutex_unlock(&clblast_mutex);
    return code;
}

/* Before 1.6.3, the indirect path is wrong if its parameters have GEMMK = 1 and MWG != NWG. The C API does
 * not give the parameters, but the scratch that it asks for shows both conditions. Rows are padded to MWG and
 * columns to NWG, so one more of either costs the same only if those are equal. And only under GEMMK = 0 is
 * a transposed left operand, of whole tiles and at no offset, used without a copy. */
static bool has_sound_tiles(const Gemm *g, cl_command_queue queue)
{
    enum { SIDE = 15 << 10 }; /* a multiple of any tile, and large enough for the indirect path */
    enum { SQUARE, IN_PLACE, TALLER, WIDER, TRIALS };
    size_t bytes[TRIALS];
    for (int i = 0; i < TRIALS; i++) {
        size_t m = SIDE + (i == TALLER), n = SIDE + (i == WIDER);
        Gemm trial = {.product = {.m = m, .n = n, .k = SIDE, .result = g->product.result},
                      .a_transpose = CLBlastTransposeYes,
                      .b_transpose = CLBlastTransposeYes,
                      .a_pitch = m,
                      .b_pitch = SIDE};
        if (measure_scratch(&trial, i != IN_PLACE, 1, queue, &bytes[i]) || !bytes[i])
            return false;
    }
    return bytes[TALLER] == bytes[WIDER] || bytes[IN_PLACE] != bytes[SQUARE];
}

static fusecl_status plan_scratch(const fusecl_backend_context *context, const Gemm *g, size_t *bytes,
                                  fusecl_error *error)
{
    size_t most = 0, offset = g->product.count > 1;
    CLBlastStatusCode code = measure_scratch(g, 1, 1, context->opencl->queue, &most);
    if (code || (code = measure_scratch(g, offset, offset, context->opencl->queue, bytes)))
        return translate(code, error);
    if (most && CLBLAST_VERSION < 10603 && !has_sound_tiles(g, context->opencl->queue))
        return refuse(error, FUSECL_UNSUPPORTED,
                      "with its parameters for this device, large products need CLBlast 1.6.3 or later");
    if (*bytes / (size_t)(fusecl_type_bits(g->product.result->type) / 8) > INT_MAX)
        return refuse(error, FUSECL_UNSUPPORTED, "its scratch has too many elements for its 32-bit indices");
    return FUSECL_OK;
}

static fusecl_status compile(const fusecl_backend_context *context, fusecl_region *region,
                             fusecl_error *error)
{
    Product product;
    product_read(region->nodes[0], &product);
    const char *obstacle = find_obstacle(context, &product);
    if (obstacle)
        return refuse(error, FUSECL_UNSUPPORTED, obstacle);
    Gemm *g = create_gemm(&product);
    if (!g)
        return refuse(error, FUSECL_OUT_OF_MEMORY, "out of host memory");
    fusecl_status status = plan_scratch(context, g, &region->scratch_bytes, error);
    if (status) {
        free(g);
        return status;
    }
    region->state = g;
    fusecl_region_set_inputs(region, (const fusecl_value *[]){product.a.value, product.b.value}, 2);
    if (product.bias)
        product_add_bias(&product, region);
    return FUSECL_OK;
}

static CLBlastStatusCode enqueue_each(const Gemm *g, cl_command_queue queue, const cl_mem *inputs, cl_mem c,
                                      cl_mem scratch)
{
#define ONE(P, type)                                                                                   \
    CLBlast##P##gemmWithTempBuffer(SHAPE_ARGUMENTS(g), *(type *)g->alphas, inputs[0], g->a_offsets[i], \
                                   g->a_pitch, inputs[1], g->b_offsets[i], g->b_pitch, 0, c,           \
                                   g->c_offsets[i], g->product.n, &queue, NULL, scratch)
    CLBlastStatusCode code = CLBlastSuccess;
    for (size_t i = 0; !code && i < g->product.count; i++)
        code = FOR_TYPE(g, ONE);
    return code;
}

static CLBlastStatusCode enqueue_batch(const Gemm *g, cl_command_queue queue, const cl_mem *inputs, cl_mem c)
{
#define ALL(P, type)                                                                                       \
    CLBlast##P##gemmBatched(SHAPE_ARGUMENTS(g), g->alphas, inputs[0], g->a_offsets, g->a_pitch, inputs[1], \
                            g->b_offsets, g->b_pitch, g->zeros, c, g->c_offsets, g->product.n,             \
                            g->product.count, &queue, NULL)
    return FOR_TYPE(g, ALL);
}

/* Small products, which take the direct path and need no scratch, share one launch. Large ones go in turn:
 * only Gemm accepts planned scratch, and only its indirect path was mended in 1.6.3. */
static fusecl_status enqueue(const fusecl_backend_context *context, const fusecl_region *region,
                             const cl_mem *inputs, const cl_mem *outputs, cl_mem scratch, fusecl_error *error)
{
    const Gemm *g = region->state;
    cl_command_queue queue = context->opencl->queue;
    pthread_mutex_lock(&clblast_mutex);
    CLBlastStatusCode code = g->product.count > 1 && !scratch
                                 ? enqueue_batch(g, queue, inputs, outputs[0])
                                 : enqueue_each(g, queue, inputs, outputs[0], scratch);
    pthread_mutex_unlock(&clblast_mutex);
    return translate(code, error);
}

static void release(const fusecl_backend_context *context, const fusecl_region *region)
{
    (void)context;
    free(region->state);
}

/* Its cached programs would keep the context alive. It can only drop those of all contexts at once. */
static void device_closing(cl_context context)
{
    (void)context;
    pthread_mutex_lock(&clblast_mutex);
    CLBlastClearCache();
    pthread_mutex_unlock(&clblast_mutex);
}

#define BACKEND(forecast, policy)                                                                \
    {                                                                                            \
        .struct_size = sizeof(fusecl_backend), .name = "clblast",                                \
        .patterns = &(const fusecl_pattern){"gemm", PRODUCT_PATTERN, claim}, .pattern_count = 1, \
        .no_merge = true, .compile = compile, .enqueue = enqueue, .release = release,            \
        .device_closing = device_closing, .is_faster = forecast, .version = policy               \
    }

static const fusecl_backend BACKENDS[] = {
    [FUSECL_CLBLAST_AUTO] = BACKEND(is_large_on_a_gpu, "auto"),
    [FUSECL_CLBLAST_ALWAYS] = BACKEND(NULL, NULL),
};

const fusecl_backend *fusecl_clblast_backend(fusecl_clblast_policy policy)
{
    return (size_t)policy < sizeof BACKENDS / sizeof *BACKENDS ? &BACKENDS[policy] : NULL;
}
