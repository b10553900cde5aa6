/* A call put into words at its TRACE_BEGIN, so that it can be cited after its process is unloaded. */
#pragma once

#include "tools/base/text.h"
#include "tools/state/model.h"
#include "tools/symbols/layers.h"
#include "tools/symbols/sites.h"

/* All zeros is none. */
struct quoted_call {
    uint64_t id, serial;
    uint32_t lane, tid;
    int device;
    int64_t start_ns, end_ns;
    char *text;              /* as `gputrace calls` prints it, cut if it is very long */
    char *json;              /* the object of `gputrace calls --json` */
    const struct site *site; /* or NULL */
    const char *reason;      /* the library's, or NULL. Only while its process is loaded */
    bool failed;
    const struct model_layer *layer; /* or NULL */
};

/* Replaces what `quoted` held. */
void quoted_call_set(struct quoted_call *quoted, const struct model *model, const struct call *call);
void quoted_call_free(struct quoted_call *quoted);
