/*
 * A CUDA runtime that is linked statically shows only in what it asks of the driver. At its first call it reads the
 * driver's version, looks up some 400 functions, and initialises the driver. If the driver is too old, it stops short
 * of the last step, and no call fails.
 */
#pragma once

#include "tools/diagnose/inquiry.h"

#define TRAITS_OF_A_START (TRAIT_LOOKS_UP | TRAIT_TELLS_DRIVER | TRAIT_INITIALISES)

/* What has been asked since the driver was last initialised. All zeros is the start. */
struct static_runtime {
    struct quoted_call version; /* the question for it */
    struct quoted_call opening; /* a look-up with no name and no version, as only a runtime makes */
    struct quoted_call newest;  /* the look-up for the newest release */
    int64_t newest_cuda;
    bool was_initialised;
};

struct refusal {
    const struct quoted_call *call; /* that shows it best, or NULL if there was none */
    int64_t cuda;                   /* the oldest release that the runtime can be of */
    bool is_certain;
};

/* For a call with one of TRAITS_OF_A_START. */
void static_runtime_add_call(struct static_runtime *runtime, const struct inquiry *inquiry, const struct call *call);
struct refusal static_runtime_refusal(const struct static_runtime *runtime, const struct inquiry *inquiry);
void static_runtime_free(struct static_runtime *runtime);
