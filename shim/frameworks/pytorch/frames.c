#include "shim/frameworks/pytorch/frames.h"

#include "common/python_files.h"
#include "shim/base/hash.h"
#include "shim/base/map.h"
#include "shim/frameworks/objects.h"
#include "shim/frameworks/pytorch/modules.h"
#include "shim/stacks/attempt.h"
#include "shim/stacks/python.h"

#include <errno.h>

/* Roles of frames beyond those that are tasks. */
enum {
    ROLE_CLOSURE = TASK_BACKWARD + 1, /* an optimizer calls back into the program */
    ROLE_CONSTRUCTOR,
    ROLE_FUNCTION,
    ROLE_GRAD_MODE,
    ROLE_CHECKPOINT,
};

/* The first that matches counts. */
static const struct {
    char files[56], functions[56];
    uint8_t role;
} roles[] = {
    {"*/torch/nn/modules/module.py", "_wrapped_call_impl", TASK_MODULE},
    {"*/torch/nn/modules/module.py", "_apply", TASK_MOVING},
    {"*/torch/nn/modules/module.py", "load_state_dict", TASK_WEIGHTS},
    {"*/torch/nn/parameter.py", "__deepcopy__ materialize", TASK_WEIGHTS},
    {"*/torch/nn/parallel/distributed.py", "_ddp_init_helper _pre_forward", TASK_BUCKETS},
    {"*/torch/distributed/fsdp/*", "fully_shard *unshard* *all_gather*", TASK_WEIGHTS},
    {"*/transformers/core_model_loading.py", "*", TASK_WEIGHTS},
    {"*/accelerate/utils/modeling.py", "set_module_tensor_to_device", TASK_WEIGHTS},
    {"*", "from_pretrained", TASK_WEIGHTS},
    {"*/torch/optim/optimizer.py", "wrapper zero_grad load_state_dict", TASK_OPTIMIZER},
    {"*/torch/nn/utils/clip_grad.py", "*", TASK_OPTIMIZER},
    {"*/torch/amp/grad_scaler.py", "step unscale_ update", TASK_OPTIMIZER},
    {"*/torch/autograd/__init__.py", "backward grad", TASK_BACKWARD},
    {"*/torch/autograd/function.py", "apply", ROLE_FUNCTION},
    {"*/torch/utils/_contextlib.py", "decorate_context", ROLE_GRAD_MODE},
    {"*/torch/utils/checkpoint.py", "*", ROLE_CHECKPOINT},
    {"*", "*closure*", ROLE_CLOSURE},
    {"*", "__init__", ROLE_CONSTRUCTOR},
};

const char *module_methods[2];
static struct map facts_by_site, methods_by_site;

struct reading {
    const struct caller *caller;
    struct frame_facts facts;
    bool is_decided, has_key, has_grad_mode;
    const char *method;
    struct text file, function;
};

static unsigned role_of(struct reading *reading, const char *code) {
    text_truncate(&reading->file, 0);
    text_truncate(&reading->function, 0);
    python_add_file(reading->caller->python, code, &reading->file);
    python_add_name(reading->caller->python, code, &reading->function);
    for (size_t i = 0; i < COUNT_OF(roles); i++)
        if (globs_match(roles[i].functions, ' ', span_of(reading->function.bytes)) &&
            globs_match(roles[i].files, ' ', span_of(reading->file.bytes)))
            return roles[i].role;
    return TASK_NONE;
}

/* Newer releases have no frame for Function.apply, but `forward` still gets a context, whose class is XBackward. */
static bool runs_function(const struct reading *reading, const char *self) {
    char buffer[128];
    struct text type = text_in(buffer, sizeof buffer);
    if (strcmp(reading->function.bytes, "forward") == 0)
        object_add_type_name(reading->caller->python, object_out_of_cell(reading->caller->python, self), &type);
    return globs_match("*Backward", ' ', span_of(type.bytes));
}

static void decide(struct reading *reading, enum task task) {
    if (!reading->is_decided)
        reading->facts.task = (uint8_t)task;
    reading->is_decided = true;
}

/* Frames come from the innermost outwards. */
static void take_frame(struct reading *reading, struct python_frame frame, const char *self, unsigned role) {
    struct frame_facts *facts = &reading->facts;
    const struct interpreter *python = reading->caller->python;
    if (role == TASK_MODULE || role == TASK_MOVING) {
        STORE(module_methods[role == TASK_MOVING], frame.code);
        facts->has_module = true;
        facts->hides_grad_mode |= reading->has_grad_mode;
    }
    bool is_method = !reading->is_decided && module_is_one(python, self);
    reading->method = is_method && !reading->method ? frame.code : reading->method;
    if (role == ROLE_CONSTRUCTOR && is_method)
        decide(reading, TASK_WEIGHTS);
    else if (role && role <= ROLE_CLOSURE)
        decide(reading, role == ROLE_CLOSURE ? TASK_NONE : role);
    reading->has_grad_mode |= role == ROLE_GRAD_MODE;
    bool is_function = role == ROLE_FUNCTION || runs_function(reading, self);
    facts->hides_grad_mode |= is_function;
    facts->may_be_recomputed |= role == ROLE_CHECKPOINT || is_function;
    facts->is_checkpointed |= role == ROLE_CHECKPOINT && !reading->has_key;
    reading->has_key |= role == ROLE_CHECKPOINT || role == TASK_MODULE;
    if (!reading->has_key)
        facts->inner_key =
            (uint32_t)hash_mix(hash_mix(facts->inner_key, (uintptr_t)frame.code), (uint64_t)python_line(python, frame));
    /* Packages make functions from text. */
    facts->has_user_frame |= !python_file_is_installed(reading->file.bytes) && *reading->file.bytes != '<';
}

static void read_frames(void *argument) {
    struct reading *reading = argument;
    const struct caller *caller = reading->caller;
    struct python_frame frames[MOST_PYTHON_FRAMES];
    const char *selves[MOST_PYTHON_FRAMES];
    unsigned count = python_walk(caller->python, caller->state, frames), role = TASK_NONE;
    unsigned self_count = python_first_locals(caller->python, caller->state, selves);
    for (unsigned i = 0; i < count && role != TASK_BACKWARD; i++)
        if (python_line(caller->python, frames[i]))
            take_frame(reading, frames[i], i < self_count ? selves[i] : NULL, role = role_of(reading, frames[i].code));
    /* A module's own code may have a function called closure. */
    if (reading->facts.has_module && reading->facts.task == TASK_NONE)
        reading->facts.task = TASK_MODULE;
    reading->facts.has_method = reading->facts.task == TASK_NONE && reading->method;
}

RARELY_CALLED static uint64_t find_facts(const struct caller *caller) {
    int saved_errno = errno;
    struct reading reading = {caller, .file = text_open(4 * LONGEST_PYTHON_NAME + 1),
                              .function = text_open(4 * LONGEST_PYTHON_NAME + 1)};
    if (!attempt(read_frames, &reading))
        reading.facts = (struct frame_facts){0};
    text_close(&reading.file);
    text_close(&reading.function);
    reading.facts.is_known = true;
    uint64_t word;
    _Static_assert(sizeof reading.facts == sizeof word, "the facts are a map's value");
    memcpy(&word, &reading.facts, sizeof word);
    if (reading.facts.has_method)
        map_remember(&methods_by_site, caller->site, (uintptr_t)reading.method);
    map_remember(&facts_by_site, caller->site, word);
    /* New code may have put known modules into a new model. */
    modules_may_have_changed();
    errno = saved_errno;
    return word;
}

struct frame_facts frames_facts(const struct caller *caller) {
    uint64_t word = caller->site ? map_get(&facts_by_site, caller->site) : 0;
    if (UNLIKELY(!word) && caller->site)
        word = find_facts(caller);
    struct frame_facts facts;
    memcpy(&facts, &word, sizeof facts);
    return facts;
}

const char *frames_method(uint32_t site) {
    return (const char *)map_get(&methods_by_site, site);
}

void frames_after_fork(void) {
    map_clear(&methods_by_site);
    map_clear(&facts_by_site);
}
