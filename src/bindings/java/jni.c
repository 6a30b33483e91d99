/* The native methods of the package fusecl. Java has checked the handles, and the sizes of the buffers. */
#include <fusecl/fusecl.h>
#include <jni.h>
#include <stdlib.h>
#include <string.h>

#define METHOD(result, name, ...)                                                    \
    JNIEXPORT result JNICALL Java_fusecl_##name(JNIEnv *env __attribute__((unused)), \
                                                jobject self __attribute__((unused)), __VA_ARGS__)
#define POINTER(handle) ((void *)(intptr_t)(handle))

enum { MAX_RANK = 32, RANGE_FIELDS = 5 };

/* ---- Text and errors ---- */

static jbyteArray to_bytes(JNIEnv *env, const char *text)
{
    jbyteArray bytes = text ? (*env)->NewByteArray(env, (jsize)strlen(text)) : NULL;
    if (bytes)
        (*env)->SetByteArrayRegion(env, bytes, 0, (jsize)strlen(text), (const jbyte *)text);
    return bytes;
}

/* NULL for null, or with an exception pending. */
static const char *borrow(JNIEnv *env, jbyteArray text)
{
    return text && !(*env)->ExceptionCheck(env) ? (const char *)(*env)->GetByteArrayElements(env, text, NULL)
                                                : NULL;
}

static void give_back(JNIEnv *env, jbyteArray text, const char *borrowed)
{
    if (borrowed)
        (*env)->ReleaseByteArrayElements(env, text, (jbyte *)borrowed, JNI_ABORT);
}

/* Returns whether it threw. An exception that is pending already, from a callback, is the better one. */
static bool raise_if(JNIEnv *env, fusecl_status status, const char *message)
{
    if (!status || (*env)->ExceptionCheck(env))
        return status;
    jclass class = (*env)->FindClass(env, "fusecl/FuseclException");
    jmethodID constructor = class ? (*env)->GetMethodID(env, class, "<init>", "(I[B)V") : NULL;
    jbyteArray bytes = constructor ? to_bytes(env, message) : NULL;
    jthrowable exception = bytes ? (*env)->NewObject(env, class, constructor, (jint)status, bytes) : NULL;
    if (exception)
        (*env)->Throw(env, exception);
    return true;
}

/* ---- Devices ---- */

METHOD(jlong, Device_open, jbyteArray name, jbyteArray cache_folder, jbyteArray library,
       jboolean low_priority, jlong plan_cache_bytes)
{
    fusecl_device_options options = {.struct_size = sizeof options,
                                     .low_priority = low_priority,
                                     .plan_cache_bytes =
                                         plan_cache_bytes > 0 ? (uint64_t)plan_cache_bytes : 0};
    options.name = borrow(env, name);
    options.cache_folder = borrow(env, cache_folder);
    options.library = borrow(env, library);
    fusecl_device *device = NULL;
    fusecl_error error;
    if (!(*env)->ExceptionCheck(env))
        raise_if(env, fusecl_device_open(&options, &device, &error), error.message);
    give_back(env, name, options.name);
    give_back(env, cache_folder, options.cache_folder);
    give_back(env, library, options.library);
    return (intptr_t)device;
}

METHOD(jbyteArray, Device_nameOf, jlong device)
{
    return to_bytes(env, fusecl_device_get_info(POINTER(device))->name);
}

METHOD(void, Device_release, jlong device)
{
    fusecl_device_release(POINTER(device));
}

/* ---- Models ---- */

METHOD(jlong, Model_load, jbyteArray path)
{
    const char *text = borrow(env, path);
    fusecl_model *model;
    fusecl_error error;
    raise_if(env, fusecl_model_load(text, NULL, &model, &error), error.message);
    give_back(env, path, text);
    return (intptr_t)model;
}

METHOD(jlong, Model_loadDescriptor, jint descriptor, jlong offset, jlong length)
{
    fusecl_model *model;
    fusecl_error error;
    raise_if(
        env,
        fusecl_model_load_descriptor(descriptor, (uint64_t)offset, (uint64_t)length, NULL, &model, &error),
        error.message);
    return (intptr_t)model;
}

METHOD(jlong, Model_loadMemory, jobject buffer)
{
    const void *bytes = (*env)->GetDirectBufferAddress(env, buffer);
    size_t size = (size_t)(*env)->GetDirectBufferCapacity(env, buffer);
    fusecl_model *model;
    fusecl_error error;
    raise_if(env, fusecl_model_load_memory(bytes, size, NULL, &model, &error), error.message);
    return (intptr_t)model;
}

METHOD(jint, Model_count, jlong model, jboolean outputs)
{
    return (jint)(outputs ? fusecl_model_output_count : fusecl_model_input_count)(POINTER(model));
}

METHOD(jbyteArray, Model_nameOf, jlong model, jboolean outputs, jint index)
{
    return to_bytes(
        env, (outputs ? fusecl_model_output : fusecl_model_input)(POINTER(model), (size_t)index)->name);
}

METHOD(void, Model_release, jlong model)
{
    fusecl_model_release(POINTER(model));
}

/* ---- Sessions ---- */

typedef struct Runner {
    fusecl_session *session;
    fusecl_device *device; /* which the session keeps alive */
    jobject model_bytes;   /* a global reference, since a shrinker removes a field that Java never reads */
    JNIEnv *env;           /* these two are of the present call */
    jobject progress;
    size_t input_count, input_room, output_count;
    fusecl_tensor *tensors[]; /* room for each input, then the outputs */
} Runner;

static fusecl_tensor **outputs_of(Runner *runner)
{
    return runner->tensors + runner->input_room;
}

static bool report(void *user, double done)
{
    const Runner *runner = user;
    JNIEnv *env = runner->env;
    if ((*env)->ExceptionCheck(env))
        return false;
    jclass class = (*env)->GetObjectClass(env, runner->progress);
    jmethodID method = (*env)->GetMethodID(env, class, "report", "(D)Z");
    (*env)->DeleteLocalRef(env, class);
    bool goes_on = method && (*env)->CallBooleanMethod(env, runner->progress, method, done);
    return !(*env)->ExceptionCheck(env) && goes_on;
}

METHOD(jlong, Session_create, jlong device, jlong model, jobject model_bytes, jbyteArray schedule,
       jbyteArray precision, jint flush_steps, jboolean reports, jboolean has_seed, jlong seed)
{
    size_t inputs = fusecl_model_input_count(POINTER(model)),
           outputs = fusecl_model_output_count(POINTER(model));
    Runner *runner = calloc(1, sizeof *runner + (inputs + outputs) * sizeof *runner->tensors);
    jobject kept = runner ? (*env)->NewGlobalRef(env, model_bytes) : NULL;
    if (!runner || (model_bytes && !kept)) {
        free(runner);
        return raise_if(env, FUSECL_OUT_OF_MEMORY, "out of host memory"), 0;
    }
    *runner = (Runner){
        .device = POINTER(device), .model_bytes = kept, .input_room = inputs, .output_count = outputs};
    fusecl_session_options options = {.struct_size = sizeof options,
                                      .flush_steps = (size_t)flush_steps,
                                      .progress = reports ? report : NULL,
                                      .progress_user = runner,
                                      .seed = has_seed ? &(uint64_t){(uint64_t)seed} : NULL};
    options.schedule = borrow(env, schedule);
    options.precision = borrow(env, precision);
    fusecl_error error;
    if (!(*env)->ExceptionCheck(env))
        raise_if(env,
                 fusecl_session_create(runner->device, POINTER(model), &options, &runner->session, &error),
                 error.message);
    give_back(env, schedule, options.schedule);
    give_back(env, precision, options.precision);
    if (runner->session)
        return (intptr_t)runner;
    (*env)->DeleteGlobalRef(env, kept);
    free(runner);
    return 0;
}

METHOD(void, Session_setInputCount, jlong session, jint count)
{
    Runner *runner = POINTER(session);
    if ((size_t)count > runner->input_room)
        raise_if(env, FUSECL_INVALID_ARGUMENT, "more inputs were given than the model has");
    else
        runner->input_count = (size_t)count;
}

METHOD(void, Session_setInput, jlong session, jint index, jint type, jlongArray shape, jobject elements)
{
    Runner *runner = POINTER(session);
    fusecl_tensor **tensor = &runner->tensors[index];
    int rank = shape ? (*env)->GetArrayLength(env, shape) : 0;
    int64_t dims[MAX_RANK] = {0};
    if (raise_if(env, rank > MAX_RANK ? FUSECL_UNSUPPORTED : FUSECL_OK, "a tensor has too many dimensions"))
        return;
    if (!shape) {
        fusecl_tensor_release(*tensor);
        *tensor = NULL;
        return;
    }
    (*env)->GetLongArrayRegion(env, shape, 0, rank, (jlong *)dims);

    fusecl_error error;
    fusecl_status status =
        *tensor ? fusecl_tensor_resize(*tensor, (fusecl_type)type, rank, dims, &error)
                : fusecl_tensor_create(runner->device, (fusecl_type)type, rank, dims, NULL, tensor, &error);
    if (raise_if(env, status, error.message))
        return;
    void *data;
    size_t bytes = fusecl_tensor_get_info(*tensor)->bytes;
    if (!raise_if(env, fusecl_tensor_write(*tensor, &data, &error), error.message) && bytes)
        memcpy(data, (*env)->GetDirectBufferAddress(env, elements), bytes);
}

static Runner *enter(JNIEnv *env, jlong session, jobject progress)
{
    Runner *runner = POINTER(session);
    runner->env = env;
    runner->progress = progress;
    return runner;
}

METHOD(void, Session_runFed, jlong session, jobject progress)
{
    Runner *r = enter(env, session, progress);
    fusecl_error error;
    raise_if(
        env,
        fusecl_session_run(r->session, r->tensors, r->input_count, outputs_of(r), r->output_count, &error),
        error.message);
}

METHOD(void, Session_prepareFed, jlong session, jobject progress, jlongArray fields)
{
    Runner *r = enter(env, session, progress);
    jsize count = (*env)->GetArrayLength(env, fields) / RANGE_FIELDS;
    fusecl_range *ranges = calloc((size_t)count + 1, sizeof *ranges);
    if (!ranges) {
        raise_if(env, FUSECL_OUT_OF_MEMORY, "out of host memory");
        return;
    }
    for (jsize k = 0; k < count; k++) {
        jlong field[RANGE_FIELDS];
        (*env)->GetLongArrayRegion(env, fields, RANGE_FIELDS * k, RANGE_FIELDS, field);
        ranges[k] = (fusecl_range){(size_t)field[0], (int)field[1], field[2], field[3], field[4]};
    }
    fusecl_error error;
    raise_if(env,
             fusecl_session_prepare(r->session, r->tensors, r->input_count, ranges, (size_t)count, &error),
             error.message);
    free(ranges);
}

METHOD(jbyteArray, Session_verifyFed, jlong session, jobject progress)
{
    Runner *r = enter(env, session, progress);
    const fusecl_verdict *verdict;
    fusecl_error error;
    if (raise_if(env, fusecl_session_verify(r->session, r->tensors, r->input_count, &verdict, &error),
                 error.message))
        return NULL;
    return to_bytes(env, verdict->difference ? verdict->difference : verdict->overflow);
}

METHOD(void, Session_tuneFed, jlong session, jobject progress, jdouble seconds)
{
    Runner *r = enter(env, session, progress);
    fusecl_error error;
    raise_if(env, fusecl_session_tune(r->session, r->tensors, r->input_count, seconds, NULL, &error),
             error.message);
}

METHOD(jint, Session_outputType, jlong session, jint index)
{
    return (jint)fusecl_tensor_get_info(outputs_of(POINTER(session))[index])->type;
}

METHOD(jlongArray, Session_outputShape, jlong session, jint index)
{
    const fusecl_tensor_info *info = fusecl_tensor_get_info(outputs_of(POINTER(session))[index]);
    jlongArray shape = (*env)->NewLongArray(env, info->rank);
    if (shape)
        (*env)->SetLongArrayRegion(env, shape, 0, info->rank, (const jlong *)info->dims);
    return shape;
}

METHOD(void, Session_copyOutput, jlong session, jint index, jobject elements)
{
    fusecl_tensor *tensor = outputs_of(POINTER(session))[index];
    size_t bytes = fusecl_tensor_get_info(tensor)->bytes;
    const void *data;
    fusecl_error error;
    if (!raise_if(env, fusecl_tensor_read(tensor, &data, &error), error.message) && bytes)
        memcpy((*env)->GetDirectBufferAddress(env, elements), data, bytes);
}

static void release_tensors(Runner *runner)
{
    for (size_t i = 0; i < runner->input_room + runner->output_count; i++) {
        fusecl_tensor_release(runner->tensors[i]);
        runner->tensors[i] = NULL;
    }
}

METHOD(void, Session_giveBack, jlong session)
{
    Runner *runner = POINTER(session);
    release_tensors(runner);
    fusecl_session_trim(runner->session);
}

METHOD(void, Session_release, jlong session)
{
    Runner *runner = POINTER(session);
    release_tensors(runner);
    fusecl_session_release(runner->session);
    (*env)->DeleteGlobalRef(env, runner->model_bytes);
    free(runner);
}
