#include "base/host.h"
#include "engine/prepare.h"
#include "engine/recover.h"
#include "engine/run.h"
#include "tune/tune.h"

fusecl_status fusecl_session_create(fusecl_device *device, fusecl_model *model,
                                    const fusecl_session_options *given, fusecl_session **session,
                                    fusecl_error *error)
{
    if (session)
        *session = NULL;
    if (!device || !model || !session)
        return error_set(error, FUSECL_INVALID_ARGUMENT,
                         "fusecl_session_create needs a device, a model and a result");
    if (driver_is_inherited())
        return driver_refuse_fork(error);
    fusecl_session_options options;
    fusecl_status status = options_read(&options, sizeof options, given, error);
    return status ? status : session_create(device, model, &options, session, error);
}

void fusecl_session_release(fusecl_session *session)
{
    if (session && !driver_is_inherited())
        session_destroy(session);
}

fusecl_status fusecl_session_run(fusecl_session *session, fusecl_tensor *const *inputs, size_t input_count,
                                 fusecl_tensor **outputs, size_t output_count, fusecl_error *error)
{
    if (!session)
        return error_set(error, FUSECL_INVALID_ARGUMENT, "fusecl_session_run needs a session");
    if (driver_is_inherited())
        return driver_refuse_fork(error);
    ON_FAILURE (&session->trap, error)
        if (!session_recover_to_retry(session))
            return session->trap.status;
    request_take_inputs(&session->request, inputs, input_count);
    request_take_outputs(&session->request, outputs, output_count);
    session_run(session, outputs);
    return FUSECL_OK;
}

fusecl_status fusecl_session_enqueue(fusecl_session *session, fusecl_tensor *const *inputs,
                                     size_t input_count, fusecl_tensor **outputs, size_t output_count,
                                     cl_event *done, fusecl_error *error)
{
    if (done)
        *done = NULL;
    if (!session)
        return error_set(error, FUSECL_INVALID_ARGUMENT, "fusecl_session_enqueue needs a session");
    if (driver_is_inherited())
        return driver_refuse_fork(error);
    ON_FAILURE (&session->trap, error)
        if (!session_recover_to_retry(session))
            return session->trap.status;
    request_take_inputs(&session->request, inputs, input_count);
    request_take_outputs(&session->request, outputs, output_count);
    session_enqueue(session, outputs, done);
    return FUSECL_OK;
}

fusecl_status fusecl_session_prepare(fusecl_session *session, fusecl_tensor *const *examples,
                                     size_t example_count, const fusecl_range *ranges, size_t range_count,
                                     fusecl_error *error)
{
    if (!session || (!ranges && range_count))
        return error_set(error, FUSECL_INVALID_ARGUMENT,
                         "fusecl_session_prepare needs a session, and the ranges that it is told of");
    if (driver_is_inherited())
        return driver_refuse_fork(error);
    return session_prepare(session, examples, example_count, ranges, range_count, error);
}

void fusecl_session_trim(fusecl_session *session)
{
    if (session && !driver_is_inherited())
        session_trim(session);
}

const fusecl_opencl *fusecl_session_get_opencl(const fusecl_session *session)
{
    return session ? &session->queue.opencl : NULL;
}

fusecl_status fusecl_session_plan(fusecl_session *session, fusecl_tensor *const *inputs, size_t input_count,
                                  const fusecl_plan **plan, fusecl_error *error)
{
    if (plan)
        *plan = NULL;
    if (!session || !plan)
        return error_set(error, FUSECL_INVALID_ARGUMENT, "fusecl_session_plan needs a session and a result");
    if (driver_is_inherited())
        return driver_refuse_fork(error);
    ON_FAILURE (&session->trap, error)
        if (!session_recover_to_retry(session))
            return session->trap.status;
    request_take_inputs(&session->request, inputs, input_count);
    *plan = session_plan(session);
    return FUSECL_OK;
}

fusecl_status fusecl_session_profile(fusecl_session *session, fusecl_tensor *const *inputs,
                                     size_t input_count, fusecl_tensor **outputs, size_t output_count,
                                     const fusecl_plan **plan, fusecl_error *error)
{
    if (plan)
        *plan = NULL;
    if (!session || !plan)
        return error_set(error, FUSECL_INVALID_ARGUMENT,
                         "fusecl_session_profile needs a session and a result");
    if (driver_is_inherited())
        return driver_refuse_fork(error);
    ON_FAILURE (&session->trap, error)
        if (!session_recover_to_retry(session))
            return session->trap.status;
    request_take_inputs(&session->request, inputs, input_count);
    request_take_outputs(&session->request, outputs, output_count);
    *plan = session_profile(session, outputs);
    return FUSECL_OK;
}

fusecl_status fusecl_session_verify(fusecl_session *session, fusecl_tensor *const *inputs, size_t input_count,
                                    const fusecl_verdict **verdict, fusecl_error *error)
{
    if (verdict)
        *verdict = NULL;
    if (!session || !verdict)
        return error_set(error, FUSECL_INVALID_ARGUMENT,
                         "fusecl_session_verify needs a session and a result");
    if (driver_is_inherited())
        return driver_refuse_fork(error);
    return tune_verify(session, inputs, input_count, verdict, error);
}

fusecl_status fusecl_session_tune(fusecl_session *session, fusecl_tensor *const *inputs, size_t input_count,
                                  double seconds, const fusecl_tuning **tuning, fusecl_error *error)
{
    const fusecl_tuning *unwanted;
    tuning = tuning ? tuning : &unwanted;
    *tuning = NULL;
    if (!session || !(seconds > 0))
        return error_set(error, FUSECL_INVALID_ARGUMENT,
                         "fusecl_session_tune needs a session, and some seconds");
    if (driver_is_inherited())
        return driver_refuse_fork(error);
    fusecl_status status;
    do
        status = tune_search(session, inputs, input_count, seconds, tuning, error);
    while (status == FUSECL_DEVICE_ERROR && session_drop_failed_backend(session));
    return status;
}
