/* Matrix products by CLBlast. Link to libfusecl-clblast, and give a session the backend in its options. */
#ifndef FUSECL_CLBLAST_H
#define FUSECL_CLBLAST_H

#include <fusecl/fusecl.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum fusecl_clblast_policy {
    FUSECL_CLBLAST_AUTO = 0,   /* until tuned: under a GPU's schedule, if M, N and K are all 256 or more */
    FUSECL_CLBLAST_ALWAYS = 1, /* every product that it can run */
} fusecl_clblast_policy;

/* A static backend, which any number of sessions may share, or NULL if the policy is not one of those. */
FUSECL_API const fusecl_backend *fusecl_clblast_backend(fusecl_clblast_policy policy);

#ifdef __cplusplus
}
#endif

#endif
