/*
 * The functions and kernels of one imported process. A profiler keeps no arguments, so a function's row has only the
 * parameters that its device work tells. An operator is a function too, with its launches nested in it.
 */
#pragma once

#include "common/signature.h"
#include "tools/convert/import/recording.h"
#include "tools/convert/writer/draft.h"

struct imported_function {
    unsigned id;
    uint64_t traits;
    bool has_status;
};

/* All zeros but for the first two is an empty one. */
struct functions {
    const struct recording *recording;
    struct writer *writer;
    struct map all, kernels;
    struct draft note;
};

/* `work` is the first that the call caused, or NULL. These give NULL once there are too many. */
const struct imported_function *functions_of_call(struct functions *functions, const struct recorded_call *call,
                                                  const struct recorded_work *work);

/* `longest` is the operator's longest kernel. Adds its arguments too. */
const struct imported_function *functions_of_operator(struct functions *functions, const struct recorded_scope *scope,
                                                      const struct recorded_work *longest, struct bytes *arguments);

/* Its id plus one, or 0 for work without a name. */
uint64_t functions_kernel(struct functions *functions, const struct recorded_work *work);

void functions_add_arguments(struct bytes *bytes, const struct imported_function *function,
                             const struct recorded_work *work);

void functions_finish(struct functions *functions);
