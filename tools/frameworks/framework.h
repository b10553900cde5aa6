/* What the reader knows of a framework. Each has a folder here that defines a struct framework. */
#pragma once

#include "tools/symbols/sites.h"
#include "tools/trace/process.h"

/* What a frame shows that the program is doing. */
enum frame_role {
    FRAME_LOADS_DATA = 1,
    FRAME_COMPILES = 2,
    FRAME_TRACES_CODE = 4, /* it runs the model only to compile it */
    FRAME_BUILDS = 8,      /* it makes, moves or updates weights */
    FRAME_CALLS_MODEL = 16,
    FRAME_CALLS_LAYER = 32,
    FRAME_STARTS_BACKWARD = 64, /* its work comes once in each backward pass, whatever the model */
    FRAME_RUNS_BACKWARD = 128,
    FRAME_AWAITS_BACKWARD = 256,
    FRAME_STEPS_OPTIMIZER = 512,
    FRAME_IS_PLUMBING = 1024, /* between a model's own line and the GPU */
    FRAME_SAVES = 2048,       /* a checkpoint */
    FRAME_GATHERS_RESULTS = 4096,
    FRAME_AWAITS_RANKS = 1 << 16,
    FRAME_AWAITS_TASK = 1 << 17, /* the loop of a worker, between two tasks */
};

/* A list ends with one that has no roles. */
struct frame_rule {
    const char *file;      /* a part of its path, or NULL for any */
    const char *functions; /* as for name_matches, or NULL for any */
    unsigned roles;
};

/* Each is whole sentences, unless its name says otherwise. */
enum advice {
    ADVICE_LOAD_IN_PARALLEL,
    ADVICE_FREE_WORKERS, /* a loader's, that are stuck */
    ADVICE_EVEN_BATCHES,
    ADVICE_LAUNCH_LESS,
    ADVICE_READ_LESS,
    ADVICE_READ_LESS_IN_BACKWARD,
    ADVICE_SAVE_LESS,
    ADVICE_ALLOCATE_LESS,
    ADVICE_KEEP_HANDLES,
    ADVICE_COMMUNICATE_LESS,
    ADVICE_PIN_BATCHES,
    ADVICE_PIN_BUFFERS,
    ADVICE_PIN_LESS,
    ADVICE_ALLOW_TF32,
    ADVICE_STOP_GROWTH,
    ADVICE_USE_LESS, /* memory, where it is not known what holds it */
    ADVICE_KEEP_FEWER_ACTIVATIONS,
    ADVICE_FUSE_ATTENTION,
    ADVICE_KEEP_FEWER_RESULTS,
    ADVICE_SHRINK_STATE,
    ADVICE_SHRINK_OPTIMIZER,
    ADVICE_SHRINK_KV_CACHE,
    ADVICE_KEEP_TO_OWN_DEVICE,
    ADVICE_RAISE_LIMIT,
    ADVICE_DEFRAGMENT_COMMAND,
    ADVICE_RESERVE_LESS_COMMAND, /* only of one that takes most of the device at its start */
    ADVICE_STOP_SEARCHING,
    ADVICE_STOP_PLANNING,
    ADVICE_STOP_COMPILING,
    ADVICE_KEEP_FUNCTION, /* that is compiled again for the same shapes */
    ADVICE_DEVICE_PHRASE, /* how to choose one */
    ADVICE_RANKS_DEVICE_PHRASE,
    ADVICE_PLACE_ON_GPU,
    ADVICE_ALIGN,
    ADVICE_LAUNCH_ON_OWNER, /* of a kernel's buffers */
    ADVICE_PASS_DEVICE_MEMORY,
    ADVICE_KEEP_BUFFER,
    ADVICE_WIDEN_FP16,
    ADVICE_FIND_NAN,
    ADVICE_CAPTURE_BY_THREAD,
    ADVICE_CAPTURE_WITHOUT_WAITS,
    ADVICE_CAPTURE_WITHOUT_PINNING,
    ADVICE_FORK_EARLY,
    ADVICE_FORK_EARLY_COMMAND,
    ADVICE_ARCHITECTURES_VARIABLE, /* its name alone */
    ADVICES
};

/* A library that runs the loop for its user, who then has only its settings to change. A list ends with an empty one.
 */
struct front_end {
    const char *file, *functions; /* of a frame that it runs the model under, as in a frame_rule */
    const char *advice[ADVICES];
};

/* What one of its kernels checks. The first match counts, and a list ends with an empty one. */
struct assertion {
    const char *kernels; /* an extended glob of mangled names */
    const char *meaning;
};

struct framework {
    const char *name;
    const char *marks[3];     /* in the path of one of its files */
    const char *kernel_mark;  /* in the mangled names of its own kernels, or NULL */
    const char *symbols;      /* globs for the mangled names that its extensions need of it, or NULL */
    const char *libraries;    /* the same for the files that they are linked to */
    const char *scaler_mark;  /* in the mangled name of a kernel of its gradient scaler, or NULL */
    const char *memory_error; /* in the type of what it raises when its allocator gives up, or NULL */
    const char *memory_words; /* in the message of that, if its type is used for other errors too; or NULL */
    bool needs_nvml;          /* to find a GPU at all */
    bool only_compiles;       /* it searches and plans only as part of compiling a function */
    const struct frame_rule *frames;
    const struct front_end *front_ends; /* or NULL */
    const struct assertion *assertions; /* or NULL */
    const char *advice[ADVICES];
};

/* NULL after the last. */
const struct framework *framework_at(size_t index);

/* By the libraries that a process loaded. It must be loaded itself. */
bool process_uses(const struct process *process, const struct framework *framework);

/* The first that it uses, or NULL. */
const struct framework *framework_of_process(const struct process *process);

/* That of the innermost frame that has one, or NULL. Accepts NULL. */
const struct framework *framework_of_stack(const struct stack *stack);

bool kernel_is_a_frameworks(const char *mangled_name);
bool exception_is_lack_of_memory(const char *type, const char *message);

/* Advice for a kernel that is known to check its input, by its mangled name. Otherwise NULL. */
const char *assertion_meaning(const char *kernel);

/* Of enum frame_role. */
unsigned frame_roles(const struct site *frame);

/*
 * In the words of the innermost front end in the stack that has any, or else of the framework, or else of plain CUDA.
 * Both may be NULL. NULL if there is nothing to say.
 */
const char *framework_advice(const struct framework *framework, const struct stack *stack, enum advice advice);

/* Advice from a library's table may end with "In PyTorch, …". This leaves that out unless the process uses it. */
size_t advice_length_for(const struct process *process, const char *advice);
