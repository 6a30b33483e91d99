/* The provider's options, which ONNX Runtime keeps among the session's entries. */
#include "provider.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef _WIN32
#include <windows.h>
#endif

static const char PREFIX[] = "ep.fuseclexecutionprovider.";

void provider_log(const Provider *provider, OrtLoggingLevel level, const char *message)
{
    ort->ReleaseStatus(ort->Logger_LogMessage(provider->logger, level, message, ORT_TSTR("fusecl"), 0, ""));
}

static void log_for_library(void *provider, fusecl_log_level level, const char *message)
{
    provider_log(provider,
                 level == FUSECL_LOG_ERROR     ? ORT_LOGGING_LEVEL_ERROR
                 : level == FUSECL_LOG_WARNING ? ORT_LOGGING_LEVEL_WARNING
                                               : ORT_LOGGING_LEVEL_VERBOSE,
                 message);
}

_Noreturn static void refuse(Call *c, const char *key, const char *reason)
{
    char message[400];
    snprintf(message, sizeof message, "fusecl's option '%.200s' %s", key, reason);
    call_fail(c, ORT_INVALID_ARGUMENT, message);
}

static uint64_t number_of(Call *c, const char *key, const char *text, uint64_t most)
{
    char *end;
    errno = 0;
    uint64_t number = strtoull(text, &end, 10);
    if (*text < '0' || *text > '9' || *end || errno || number > most)
        refuse(c, key, most == 1 ? "is 0 or 1" : "is a whole number");
    return number;
}

/* That of the command. NULL if there is none. */
static const char *usual_cache(Call *c)
{
#ifdef _WIN32
    const wchar_t *wide = _wgetenv(L"LOCALAPPDATA");
    int size = wide ? WideCharToMultiByte(CP_UTF8, 0, wide, -1, NULL, 0, NULL, NULL) : 0;
    char *base = take(c, (size_t)size + 1, 1);
    const char *rest = "/fusecl";
    if (size)
        WideCharToMultiByte(CP_UTF8, 0, wide, -1, base, size, NULL, NULL);
#else
    const char *xdg = getenv("XDG_CACHE_HOME");
    bool is_set = xdg && *xdg == '/';
    const char *base = is_set ? xdg : getenv("HOME"), *rest = is_set ? "/fusecl" : "/.cache/fusecl";
#endif
    if (!base || !*base)
        return NULL;
    char *folder = take(c, strlen(base) + strlen(rest) + 1, 1);
    sprintf(folder, "%s%s", base, rest);
    return folder;
}

static void apply(Call *c, Provider *provider, fusecl_device_options *device, const char *key,
                  const char *value)
{
    if (!strcmp(key, "cache")) {
        device->cache_folder = *value ? value : NULL;
    } else if (!strcmp(key, "plan_cache_bytes")) {
        device->plan_cache_bytes = number_of(c, key, value, UINT64_MAX);
    } else if (!strcmp(key, "schedule")) {
        provider->session.schedule = value;
    } else if (!strcmp(key, "precision")) {
        provider->session.precision = value;
    } else if (!strcmp(key, "fuse")) {
        provider->session.no_fuse = !number_of(c, key, value, 1);
    } else if (!strcmp(key, "seed")) {
        provider->seed = number_of(c, key, value, UINT64_MAX);
        provider->session.seed = &provider->seed;
    } else {
        refuse(c, key, "is unknown; it has cache, fuse, plan_cache_bytes, precision, schedule and seed");
    }
}

void provider_open(Call *c, Provider *provider, const char *device)
{
    fusecl_device_options *options = FUSECL_OPTIONS(
        fusecl_device_options, .host = FUSECL_OPTIONS(fusecl_host, .user = provider, .log = log_for_library),
        .name = device, .cache_folder = usual_cache(c), .plan_cache_bytes = (uint64_t)2 << 30);
    const char *const *keys, *const *values;
    size_t count;
    ort->GetKeyValuePairs(provider->entries, &keys, &values, &count);
    provider->session.struct_size = sizeof provider->session;
    for (size_t i = 0; i < count; i++)
        if (!strncmp(keys[i], PREFIX, strlen(PREFIX)))
            apply(c, provider, options, keys[i] + strlen(PREFIX), values[i]);
    if (!options->cache_folder)
        options->plan_cache_bytes = 0;
    fusecl_error error;
    must(c, status_of(fusecl_device_open(options, &provider->device, &error), &error));
}
