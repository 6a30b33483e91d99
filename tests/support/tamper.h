/* A device whose driver spoils some kernels, refuses others, and has a clock that a test sets. */
#ifndef FUSECL_TESTS_SUPPORT_TAMPER_H
#define FUSECL_TESTS_SUPPORT_TAMPER_H

#include "support/session.h"

typedef struct Treatment {
    bool is_skipped, is_refused; /* the launch does nothing; it fails */
    int spoilt_argument; /* unless this is 0: the position, from 1, of a buffer whose last float becomes 1000
                          */
    int microseconds;
} Treatment;

/* `treat` is asked at each launch. The options may lack their size. */
fusecl_device *tamper_open(Treatment (*treat)(const char *kernel), fusecl_device_options options);
/* The warnings since the device was opened, a line each. */
const char *tamper_warnings(void);

#endif
