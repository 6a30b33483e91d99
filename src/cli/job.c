#include "cli.h"

#include <fusecl/clblast.h>
#include <stdlib.h>
#include <string.h>

static void print_log(void *user, fusecl_log_level level, const char *message)
{
    (void)user;
    if (level == FUSECL_LOG_ERROR)
        return;
    progress_clear();
    fputs(level == FUSECL_LOG_WARNING ? "fusecl: warning: " : "", stderr);
    text_print(stderr, message);
    fputc('\n', stderr);
}

/* NULL for none. */
static const fusecl_backend *choose_backend(Matmul matmul)
{
#ifdef HAS_CLBLAST
    if (matmul != MATMUL_GENERATED)
        return fusecl_clblast_backend(matmul == MATMUL_AUTO ? FUSECL_CLBLAST_AUTO : FUSECL_CLBLAST_ALWAYS);
#else
    if (matmul == MATMUL_CLBLAST)
        die("this fusecl was built without CLBlast: install it (on Debian and Ubuntu: apt install "
            "libclblast-dev) and build again");
#endif
    return NULL;
}

/* For the caller to free; NULL for none. */
static char *choose_cache(const Options *options)
{
    const char *rest = "", *base = options->cache ? options->cache : cache_home(&rest);
    if (!base || !*base || options->no_cache)
        return NULL;
    char *folder = allocate(strlen(base) + strlen(rest) + 1, 1);
    sprintf(folder, "%s%s", base, rest);
    return folder;
}

static const fusecl_host HOST = {.struct_size = sizeof HOST, .log = print_log};

static Job load_model(const Options *options)
{
    Job job = {.options = options};
    fusecl_error error;
    double start = now_ms();
    check(fusecl_model_load(options->model, FUSECL_OPTIONS(fusecl_model_options, .host = &HOST), &job.model,
                            &error),
          NULL, &error);
    job.load_ms = now_ms() - start;
    job.input_count = fusecl_model_input_count(job.model);
    job.output_count = fusecl_model_output_count(job.model);
    job.inputs = allocate(job.input_count, sizeof *job.inputs);
    job.may_zero = allocate(job.input_count, sizeof *job.may_zero);
    job.outputs = allocate(job.output_count, sizeof *job.outputs);
    return job;
}

Job job_open_without_device(const Options *options)
{
    Job job = load_model(options);
    inputs_read(&job);
    return job;
}

const char *job_device_name(const Job *job)
{
    return job->device ? fusecl_device_get_info(job->device)->name : job->options->target;
}

Job job_open(const Options *options)
{
    fusecl_error error;
    const fusecl_backend *backend = choose_backend(options->matmul);
    fusecl_session_options session = options->session;
    session.progress = progress_show;
    session.seed = options->has_seed ? &options->seed : NULL;
    session.backends = &backend;
    session.backend_count = backend != NULL;

    /* The model goes first, so that a bad file is reported without the wait for a driver. */
    Job job = load_model(options);

    char *cache = choose_cache(options);
    check(fusecl_device_open(
              FUSECL_OPTIONS(fusecl_device_options, .host = &HOST, .name = options->device,
                             .cache_folder = cache,
                             .plan_cache_bytes = cache ? (uint64_t)options->plan_cache_mib << 20 : 0),
              &job.device, &error),
          NULL, &error);
    job.has_cache = cache;
    free(cache);

    double start = now_ms();
    check(fusecl_session_create(job.device, job.model, &session, &job.session, &error), options->model,
          &error);
    job.load_ms += now_ms() - start;

    inputs_read(&job);
    return job;
}

static void run(Job *job)
{
    fusecl_error error;
    fusecl_status status;
    do
        status = fusecl_session_run(job->session, job->inputs, job->input_count, job->outputs,
                                    job->output_count, &error);
    while (inputs_retreat(job, status));
    check(status, job->options->model, &error);
}

void job_run(Job *job)
{
    int output = job->has_run ? -1 : output_divert();
    run(job);
    if (!job->has_run)
        output_restore(output);
    job->has_run = true;
}

const fusecl_plan *job_plan(Job *job)
{
    const fusecl_plan *plan;
    fusecl_error error;
    fusecl_status status;
    do
        status = fusecl_session_plan(job->session, job->inputs, job->input_count, &plan, &error);
    while (inputs_retreat(job, status));
    check(status, job->options->model, &error);
    return plan;
}

void job_close(Job *job)
{
    for (size_t i = 0; i < job->input_count; i++)
        fusecl_tensor_release(job->inputs[i]);
    for (size_t i = 0; i < job->output_count; i++)
        fusecl_tensor_release(job->outputs[i]);
    free(job->inputs);
    free(job->may_zero);
    free(job->outputs);
    fusecl_session_release(job->session);
    fusecl_model_release(job->model);
    fusecl_device_release(job->device);
}
