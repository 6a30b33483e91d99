/* fusecl: runs ONNX models on OpenCL devices.
 *
 * Errors.    A call that can fail returns a status and, if `error` is not NULL, fills it in. The library
 *            never aborts, exits or prints.
 * Options.   An options struct starts with its own size, and zero is each field's default. Pass NULL for all
 *            the defaults, or FUSECL_OPTIONS(type, .field = value).
 * Ownership. The caller releases every handle that it is given, in any order: a handle keeps alive what it
 *            needs. Releasing NULL does nothing. Structs that the library returns by pointer belong to the
 *            handle that they came from, and may gain fields at their end.
 * Threads.   Any number of threads may share a device or a finished model. A session or a tensor is used by
 *            one thread at a time.
 * Forks.     OpenCL does not survive one. In the child of a process that has opened or listed a device, each
 *            call that needs the driver fails with FUSECL_DEVICE_ERROR, and releasing a device, a session or
 *            a tensor does nothing. */
#ifndef FUSECL_FUSECL_H
#define FUSECL_FUSECL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#if !defined(_WIN32)
#define FUSECL_API __attribute__((visibility("default")))
#elif defined(FUSECL_EXPORTS)
#define FUSECL_API __declspec(dllexport)
#else
#define FUSECL_API
#endif

/* In C++ the fields must be in their order, and the pointer lasts to the end of the statement. */
#ifdef __cplusplus
#define FUSECL_OPTIONS(type, ...) (&static_cast<const type &>(type{.struct_size = sizeof(type), __VA_ARGS__}))
#else
#define FUSECL_OPTIONS(type, ...) (&(type){.struct_size = sizeof(type), __VA_ARGS__})
#endif

/* Of these headers. */
#define FUSECL_VERSION_MAJOR 0
#define FUSECL_VERSION_MINOR 1
#define FUSECL_VERSION_PATCH 0

typedef struct fusecl_backend fusecl_backend; /* see backend.h and clblast.h */
typedef struct fusecl_device fusecl_device;
typedef struct fusecl_model fusecl_model;
typedef struct fusecl_opencl fusecl_opencl; /* see opencl.h */
typedef struct fusecl_session fusecl_session;
typedef struct fusecl_tensor fusecl_tensor;

/* The version of the library, as "major.minor.patch". */
FUSECL_API const char *fusecl_version(void);

/* ---- Errors, logging and memory ---- */

typedef enum fusecl_status {
    FUSECL_OK = 0,
    FUSECL_INVALID_ARGUMENT = 1, /* the call, or an input tensor, is wrong */
    FUSECL_INVALID_MODEL = 2,    /* the model breaks the rules of ONNX */
    FUSECL_UNSUPPORTED = 3,      /* valid, but beyond fusecl or this device */
    FUSECL_OUT_OF_MEMORY = 4,    /* on the host or on the device */
    FUSECL_IO_ERROR = 5,
    FUSECL_NO_DEVICE = 6,
    FUSECL_DEVICE_ERROR = 7, /* the driver failed */
    FUSECL_CANCELLED = 8,    /* by the application's progress callback */
} fusecl_status;

typedef struct fusecl_error {
    fusecl_status status;
    char message[2044];
} fusecl_error;

typedef enum fusecl_log_level {
    FUSECL_LOG_ERROR = 1,
    FUSECL_LOG_WARNING = 2,
    FUSECL_LOG_DEBUG = 3,
} fusecl_log_level;

/* What the application lends the library. It is copied; `user` must outlive every handle made with it. The
 * functions are called on whichever thread calls the library. */
typedef struct fusecl_host {
    size_t struct_size;
    void *user;
    void *(*allocate)(void *user, size_t bytes); /* aligned as by malloc; give both functions or neither */
    void (*deallocate)(void *user, void *memory);
    void (*log)(void *user, fusecl_log_level level, const char *message);
} fusecl_host;

/* ---- Element types ---- */

/* Numbered as in ONNX's TensorProto. Elements narrower than a byte are packed, low bits first. */
typedef enum fusecl_type {
    FUSECL_UNDEFINED = 0,
    FUSECL_FLOAT32 = 1,
    FUSECL_UINT8 = 2,
    FUSECL_INT8 = 3,
    FUSECL_UINT16 = 4,
    FUSECL_INT16 = 5,
    FUSECL_INT32 = 6,
    FUSECL_INT64 = 7,
    FUSECL_BOOL = 9,
    FUSECL_FLOAT16 = 10,
    FUSECL_FLOAT64 = 11,
    FUSECL_UINT32 = 12,
    FUSECL_UINT64 = 13,
    FUSECL_BFLOAT16 = 16,
    FUSECL_FLOAT8E4M3FN = 17,
    FUSECL_FLOAT8E4M3FNUZ = 18,
    FUSECL_FLOAT8E5M2 = 19,
    FUSECL_FLOAT8E5M2FNUZ = 20,
    FUSECL_UINT4 = 21,
    FUSECL_INT4 = 22,
    FUSECL_FLOAT4E2M1 = 23,
    FUSECL_FLOAT8E8M0 = 24,
    FUSECL_UINT2 = 25,
    FUSECL_INT2 = 26,
} fusecl_type;

/* A static string, such as "float32". */
FUSECL_API const char *fusecl_type_name(fusecl_type type);
/* The width of an element, or 0 for a number that is not listed above. */
FUSECL_API int fusecl_type_bits(fusecl_type type);

/* ---- Devices ---- */

typedef struct fusecl_device_info {
    const char *name, *vendor, *platform, *driver;
    const char *schedule; /* the schedule that sessions use on it by default */
    bool is_gpu;
    int compute_units;
    uint64_t memory_bytes;
    const char *versions; /* of the device and its platform, which may change while the driver's does not */
} fusecl_device_info;

typedef struct fusecl_device_options {
    size_t struct_size;
    const fusecl_host *host; /* also serves the device's sessions and tensors */
    /* A position in fusecl_device_list, in decimal, or part of a device's name, in any case. The default is
     * the best GPU, else a CPU device. */
    const char *name;
    /* Where compiled kernels are kept for later processes. It is created if need be, and holds code that will
     * be run, so only the application may be able to write there. By default nothing is written anywhere. */
    const char *cache_folder;
    uint64_t cache_bytes; /* the most that it may hold; the default is 256 MiB */
    /* In place of a folder, the application's own store. A key is 32 hex digits. `cache_get` returns the
     * entry's size, or 0 if there is none, and copies it if it fits. `cache_put` may drop any entry. They are
     * called by one thread at a time, and must not call the library. */
    size_t (*cache_get)(void *user, const char *key, void *data, size_t capacity);
    void (*cache_put)(void *user, const char *key, const void *data, size_t size);
    void *cache_user;
    /* The OpenCL library to open. By default, the ICD loader is tried, and then those of Android's vendors.
     */
    const char *library;
    const fusecl_opencl *opencl; /* the application's own context and device, in place of `name` */
    bool low_priority;           /* let the screen's drawing go first, where the driver has a way to */
    /* Unless this is 0, `cache_folder` also keeps up to this many bytes of compiled plans with their packed
     * weights, so that a later process starts sooner. Each is about as large as its model. */
    uint64_t plan_cache_bytes;
} fusecl_device_options;

/* Calls `visit` for each usable device; `info` lasts for that call. With none, gives FUSECL_NO_DEVICE. */
FUSECL_API fusecl_status fusecl_device_list(const fusecl_device_options *options,
                                            void (*visit)(void *user, const fusecl_device_info *info),
                                            void *user, fusecl_error *error);
FUSECL_API fusecl_status fusecl_device_open(const fusecl_device_options *options, fusecl_device **device,
                                            fusecl_error *error);
FUSECL_API const fusecl_device_info *fusecl_device_get_info(const fusecl_device *device);
/* Times two kernels, for a fraction of a second each: the most float32 arithmetic that the device can do, and
 * the most bytes that it can read and write beyond its caches. */
FUSECL_API fusecl_status fusecl_device_measure(fusecl_device *device, double *flops_per_second,
                                               double *bytes_per_second, fusecl_error *error);
FUSECL_API void fusecl_device_release(fusecl_device *device);

/* ---- Models ---- */

typedef struct fusecl_model_options {
    size_t struct_size;
    const fusecl_host *host;
} fusecl_model_options;

/* An input or output as the model declares it. */
typedef struct fusecl_value_info {
    const char *name;
    fusecl_type type;             /* FUSECL_UNDEFINED if not declared */
    int rank;                     /* -1 if not declared */
    const int64_t *dims;          /* -1 for a free dimension */
    const char *const *dim_names; /* NULL entries for dimensions without a name */
    bool has_default;             /* an input with an initializer; these come after all the others */
} fusecl_value_info;

/* Weights are read from the file, and from its external data, whenever a session compiles. If a file has been
 * cut short or overwritten by then, that call fails with FUSECL_IO_ERROR; what has run before goes on
 * working. To update a model safely, even during a call, rename a new file into its place. */
FUSECL_API fusecl_status fusecl_model_load(const char *path, const fusecl_model_options *options,
                                           fusecl_model **model, fusecl_error *error);
/* Maps part of an open file, such as an Android asset that is stored uncompressed. The caller may close the
 * descriptor afterwards, but must keep that part unchanged until the model and all its sessions have been
 * released. A model that has external data can only be loaded by its path. */
FUSECL_API fusecl_status fusecl_model_load_descriptor(int descriptor, uint64_t offset, uint64_t length,
                                                      const fusecl_model_options *options,
                                                      fusecl_model **model, fusecl_error *error);
/* Makes no copy: the bytes must stay as they are until the model and all its sessions have been released. */
FUSECL_API fusecl_status fusecl_model_load_memory(const void *bytes, size_t size,
                                                  const fusecl_model_options *options, fusecl_model **model,
                                                  fusecl_error *error);
FUSECL_API size_t fusecl_model_input_count(const fusecl_model *model);
FUSECL_API size_t fusecl_model_output_count(const fusecl_model *model);
/* NULL past the end. */
FUSECL_API const fusecl_value_info *fusecl_model_input(const fusecl_model *model, size_t index);
FUSECL_API const fusecl_value_info *fusecl_model_output(const fusecl_model *model, size_t index);
/* The index of the first that has this name, or SIZE_MAX. */
FUSECL_API size_t fusecl_model_find_input(const fusecl_model *model, const char *name);
FUSECL_API size_t fusecl_model_find_output(const fusecl_model *model, const char *name);

/* What the file says of itself. A text that it lacks is "", and one that holds a NUL ends there. */
typedef struct fusecl_model_info {
    const char *producer, *producer_version, *domain, *description;
    const char *graph_name, *graph_description;
    int64_t version;                         /* -1 if it has none */
    const char *const *keys, *const *values; /* of its metadata, such as a classifier's labels */
    size_t key_count;
} fusecl_model_info;

FUSECL_API const fusecl_model_info *fusecl_model_get_info(const fusecl_model *model);
FUSECL_API void fusecl_model_release(fusecl_model *model);

typedef struct fusecl_operator_info {
    const char *op, *domain; /* the domain is "" for ONNX's own */
    int opset;
    size_t count;            /* of nodes */
    const char *unsupported; /* NULL, or why they cannot run without a backend that defines them */
} fusecl_operator_info;

/* Calls `visit` for each operator that the outputs depend on; `info` lasts for that call. */
FUSECL_API fusecl_status fusecl_model_list_operators(const fusecl_model *model,
                                                     void (*visit)(void *user,
                                                                   const fusecl_operator_info *info),
                                                     void *user, fusecl_error *error);

/* ---- Tensors: dense, row-major, in the device's memory ---- */

typedef struct fusecl_tensor_info {
    fusecl_type type;
    int rank;
    const int64_t *dims;
    size_t count, bytes;
} fusecl_tensor_info;

/* Copies `data`. If that is NULL, the contents are undefined until written. Here and in the next call, a NULL
 * `device` gives a tensor in memory from malloc, which only fusecl_model_plan can take as an input. */
FUSECL_API fusecl_status fusecl_tensor_create(fusecl_device *device, fusecl_type type, int rank,
                                              const int64_t *dims, const void *data, fusecl_tensor **tensor,
                                              fusecl_error *error);
/* Creates a tensor from a serialised ONNX TensorProto. */
FUSECL_API fusecl_status fusecl_tensor_decode(fusecl_device *device, const void *bytes, size_t size,
                                              fusecl_tensor **tensor, fusecl_error *error);
/* Gives a device's tensor another type and shape. It keeps its memory if they fit, so one tensor can serve
 * requests of every size. The contents are undefined until written. */
FUSECL_API fusecl_status fusecl_tensor_resize(fusecl_tensor *tensor, fusecl_type type, int rank,
                                              const int64_t *dims, fusecl_error *error);
FUSECL_API const fusecl_tensor_info *fusecl_tensor_get_info(const fusecl_tensor *tensor);
/* These give the host the tensor's elements: to read, or to overwrite whole. Where the device shares its
 * memory, only a small tensor is copied. The pointer lasts until the tensor is next read, written, resized,
 * run or released. */
FUSECL_API fusecl_status fusecl_tensor_read(fusecl_tensor *tensor, const void **data, fusecl_error *error);
FUSECL_API fusecl_status fusecl_tensor_write(fusecl_tensor *tensor, void **data, fusecl_error *error);
/* Overwrites `size` bytes of the elements, from `offset`, and keeps the rest. It ends a read or a write
 * before it uses `data`. */
FUSECL_API fusecl_status fusecl_tensor_update(fusecl_tensor *tensor, size_t offset, const void *data,
                                              size_t size, fusecl_error *error);
FUSECL_API void fusecl_tensor_release(fusecl_tensor *tensor);

/* ---- Sessions: a model on a device ---- */

typedef struct fusecl_session_options {
    size_t struct_size;
    const char *schedule; /* "cpu", "mali", "adreno", "intel" or "amd"; NULL or "auto" for the device's own */
    /* "fp32", or NULL for that; or "fp16", which keeps float32 weights, and what products read and write, as
     * halves. Sums stay in float32, and so do the inputs and outputs. */
    const char *precision;
    bool no_fuse;                          /* one kernel for each operator */
    const fusecl_backend *const *backends; /* each is offered what those before it leave */
    size_t backend_count;
    /* Called now and then while a call compiles, with the share of that work that is done. It starts from 0
     * again for each plan, and wherever a model waits for a computed shape. Returning false fails the call
     * with FUSECL_CANCELLED, and keeps what has been compiled. It must not call the library. */
    bool (*progress)(void *user, double done);
    void *progress_user;
    /* Hand a run to the driver in pieces of this many steps, for others to get between. The default is 24 on
     * a Mali, 16 on a PowerVR (4 on a GE8000) or an Adreno before the 630, and else the whole run. On a
     * GPU, a piece also ends before it could trip a watchdog. */
    size_t flush_steps;
    /* For random operators that have no seed of their own. Sessions with the same seed draw the same, run for
     * run. By default each session draws afresh. */
    const uint64_t *seed;
    /* The name of one of the compiler's passes, or "all". What it makes goes to the log, a line at a time, at
     * FUSECL_LOG_DEBUG. The names and the text are for people, and may change in any release. */
    const char *dump;
} fusecl_session_options;

FUSECL_API fusecl_status fusecl_session_create(fusecl_device *device, fusecl_model *model,
                                               const fusecl_session_options *options,
                                               fusecl_session **session, fusecl_error *error);

/* Runs the model and waits for it. The first run compiles, for inputs of every size. A later one compiles
 * only where its shapes or values change the work itself, as by taking another branch, or for a backend.
 *
 * `inputs` are in the model's order. Those with a default may be NULL, or left off the end.
 * `outputs` has an entry for each of the model's outputs. A NULL entry receives a new tensor, which the
 * caller releases, even if the run fails. Any other is overwritten, and takes the result's type and shape,
 * so passing the same array again allocates nothing unless a result has grown. An output may be an input of a
 * later run.
 *
 * An output that is an input with rows added, as a key/value cache is, shares that input's memory where it
 * can. That is always safe: each tensor keeps its contents until it is itself overwritten, and they may be
 * released in any order. */
FUSECL_API fusecl_status fusecl_session_run(fusecl_session *session, fusecl_tensor *const *inputs,
                                            size_t input_count, fusecl_tensor **outputs, size_t output_count,
                                            fusecl_error *error);

/* The sizes that one dimension of an input takes: `least`, `least + step` and so on, up to `most`. */
typedef struct fusecl_range {
    size_t input; /* its position among the model's */
    int axis;
    int64_t least, most, step; /* a step of 0 stands for 1 */
} fusecl_range;

/* Does ahead of time what the first runs would: it compiles for the shapes within `ranges`, fills the
 * device's cache, and takes the memory that the largest needs. It runs the model to do so, but what later
 * runs draw at random stays the same.
 *
 * `examples` are given as the inputs of a run, but any may be NULL, and that input is then zeros, or its
 * default if it has one and no range. Give those whose values decide a shape or a branch. Their elements are
 * cut or repeated to fill each shape. A dimension without a range has the range of another with the same
 * name, or else the size that an example or the model gives it.
 *
 * The model must take the largest shapes together, and the smallest. Those between that it refuses are passed
 * over. If they are many, or the rest need more plans than a session keeps, it stops and logs a warning. */
FUSECL_API fusecl_status fusecl_session_prepare(fusecl_session *session, fusecl_tensor *const *examples,
                                                size_t example_count, const fusecl_range *ranges,
                                                size_t range_count, fusecl_error *error);
/* Gives back the memory that has grown with the session's runs, once they have ended. Its kernels and weights
 * stay, so the next run only allocates again. */
FUSECL_API void fusecl_session_trim(fusecl_session *session);
FUSECL_API void fusecl_session_release(fusecl_session *session);

/* ---- Plans: what a run does ---- */

/* A tensor that a step reads or writes. */
typedef struct fusecl_step_value {
    size_t buffer;      /* equal numbers are one buffer, or parts of one */
    const char *role;   /* "input", "output", "weight" or "activation" */
    const char *shape;  /* such as "float32[1,64,56,56]" */
    const char *reason; /* for a written activation: why it is stored, and not fused into its readers */
    uint64_t bytes;     /* how much of it the step touches */
    bool written;
} fusecl_step_value;

typedef struct fusecl_step_node {
    const char *name, *op;
    size_t index;           /* unique in the model, as a name need not be */
    const size_t *operands; /* the indices of the nodes whose results it reads */
    size_t operand_count;
} fusecl_step_node;

typedef struct fusecl_step {
    const char *kind;    /* "kernel", "library", "copy" or "host" */
    const char *name;    /* a kernel's name */
    const char *source;  /* a kernel's OpenCL C, complete in itself */
    const char *backend; /* who runs a library step */
    const char *note;    /* NULL, or a remark, such as why a backend declined these nodes */
    const fusecl_step_node *const *nodes;
    size_t node_count;
    const fusecl_step_value *const *values;
    size_t value_count;
    uint64_t bytes_moved;     /* if each value crosses the memory bus once */
    uint64_t flops;           /* a kernel's operations on elements, with a multiply-add as two */
    double start_ms, time_ms; /* on the device, in the latest fusecl_session_profile */
    const char *options;      /* that a kernel is built with, such as "-cl-std=CL1.2" */
    const char *schedule;     /* how a kernel's loops run, for people to read */
} fusecl_step;

typedef struct fusecl_plan {
    const fusecl_step *const *steps;
    size_t step_count;
    uint64_t weight_bytes, activation_bytes;
} fusecl_plan;

/* The plan for these inputs, given as to fusecl_session_run. It lasts until the next call on the session. */
FUSECL_API fusecl_status fusecl_session_plan(fusecl_session *session, fusecl_tensor *const *inputs,
                                             size_t input_count, const fusecl_plan **plan,
                                             fusecl_error *error);
/* Runs the model as fusecl_session_run does, and gives the plan with the time that each step took. */
FUSECL_API fusecl_status fusecl_session_profile(fusecl_session *session, fusecl_tensor *const *inputs,
                                                size_t input_count, fusecl_tensor **outputs,
                                                size_t output_count, const fusecl_plan **plan,
                                                fusecl_error *error);

/* Plans for a chip that need not be here, with no device or driver, and calls `visit`; `plan` lasts for that
 * call. `target` names the chip, such as "mali:g610". NULL stands for one with every feature and no limit on
 * memory, so that a refusal is the model's own. `options` must have no backends.
 *
 * `inputs` are as for fusecl_session_run, but made without a device. Where their values decide a shape or a
 * branch, the host computes it, far more slowly than a device. If those values were never given, the call
 * fails with FUSECL_NO_DEVICE, and all that it has met up to there is supported. */
FUSECL_API fusecl_status fusecl_model_plan(const fusecl_model *model, const char *target,
                                           const fusecl_session_options *options,
                                           fusecl_tensor *const *inputs, size_t input_count,
                                           void (*visit)(void *user, const fusecl_plan *plan), void *user,
                                           fusecl_error *error);

/* ---- On a device that is new to fusecl ---- */

typedef struct fusecl_verdict {
    /* NULL if all is well. Else the first step that differs from the host, its operators, and the error. */
    const char *difference;
    const char *source;     /* that step's OpenCL C, unless it is a backend's */
    const char *overflow;   /* NULL, or the first float16 tensor that overflows */
    size_t step_count;      /* up to the difference, with those that prepare weights */
    size_t unchecked_count; /* of those, the ones with custom operators */
    uint64_t element_count;
} fusecl_verdict;

/* Runs the model's kernels, and compares every element that each step writes with what the host computes from
 * that step's inputs. That takes hundreds of times as long as a run. A difference is no failure of the
 * call. The verdict lasts until the next call on the session. */
FUSECL_API fusecl_status fusecl_session_verify(fusecl_session *session, fusecl_tensor *const *inputs,
                                               size_t input_count, const fusecl_verdict **verdict,
                                               fusecl_error *error);

typedef struct fusecl_tuning {
    double before_ms, after_ms; /* a run, by the device's clock */
    size_t candidate_count;     /* that were timed */
    size_t rejected_count;      /* that were faster, but gave a wrong result */
    size_t changed_count;       /* that were kept */
} fusecl_tuning;

/* Times other tiles for the model's products, and backends against generated kernels, for about this long.
 * The winners serve this session, and, through the device's cache, sessions that are created later. The
 * session's `progress` is told the share of the time that has gone; cancelling keeps nothing. `tuning` may be
 * NULL, and lasts until the next call on the session. */
FUSECL_API fusecl_status fusecl_session_tune(fusecl_session *session, fusecl_tensor *const *inputs,
                                             size_t input_count, double seconds, const fusecl_tuning **tuning,
                                             fusecl_error *error);

#ifdef __cplusplus
}
#endif

#endif
