/* What the Python frames of a site say that PyTorch is doing there. It is worked out once for each site. */
#pragma once

#include "shim/stacks/site.h"

/* The innermost frame that says anything decides. */
enum task {
    TASK_NONE,
    TASK_MODULE, /* it calls a module */
    TASK_MOVING, /* it moves or converts a module's weights */
    TASK_WEIGHTS,
    TASK_BUCKETS, /* it makes room for gradients */
    TASK_OPTIMIZER,
    TASK_BACKWARD,
};

struct frame_facts {
    uint8_t task;
    bool is_known : 1;
    bool has_module : 1; /* of these two, frames outside the engine's do not count */
    bool has_user_frame : 1;
    bool hides_grad_mode : 1; /* gradients are off for a moment, whatever the caller wants */
    bool is_checkpointed : 1; /* by a call that has no module inside it */
    bool may_be_recomputed : 1;
    bool has_method : 1; /* with no task, it runs in another method of a module, such as generate */
    uint32_t inner_key;  /* of the frames inside that call or the innermost module's, which a recomputation shares */
};

/* The code of the two methods whose `self` is a layer. Each is NULL until it has been met. */
extern const char *module_methods[2];

struct frame_facts frames_facts(const struct caller *caller);

/* The code of that method. It may be gone, so it is only for comparing. */
const char *frames_method(uint32_t site);

void frames_after_fork(void);
