/* The driver function of each callback id, generated from cupti_driver_cbid.h. */
#pragma once

enum {
    CALLBACK_LIMIT = 2048
};

extern const char *const callback_names[CALLBACK_LIMIT];
