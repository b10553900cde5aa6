#include "tools/analysis/step_weights.h"

#include "tools/base/pattern.h"
#include "tools/libraries/operands.h"
#include "tools/state/model.h"

enum {
    MOST_TURNS = 4096
};

struct addresses {
    uint64_t weights, input; /* 0 when unknown */
};

/* cuBLAS is column-major, so the weights of `input @ weights` are its A. */
static struct addresses addresses_of(const struct objects *objects, const struct call *call) {
    struct addresses addresses = {0};
    struct arguments arguments;
    struct operands operands;
    arguments_decode(&arguments, call);
    operands_find(&operands, objects, &arguments);
    for (size_t i = 0; i < operands.count; i++) {
        if (span_matches(operands.items[i].name, "[AwW]"))
            addresses.weights = operands.items[i].address;
        else if (span_matches(operands.items[i].name, "[BxX]"))
            addresses.input = operands.items[i].address;
    }
    free(operands.items);
    return addresses;
}

struct weights weights_follow(struct process *process, const struct repeat *operation) {
    struct weights weights = {.are_known = true};
    struct addresses first = {0};
    struct model *model = model_open(process);
    const struct trace_event *event;
    reader_skim(model->reader, EMPTY_WINDOW, TRAITS_OF_BEATS);
    for (uint64_t turn = 0;
         weights.are_known && !weights.period && turn < operation->count && (event = model_next(model));) {
        if (event->kind != TRACE_BEGIN || !call_is_beat(event->call) || call_key(event->call) != operation->key)
            continue;
        struct addresses now = addresses_of(&model->objects, event->call);
        if (!now.weights || turn == MOST_TURNS)
            weights.are_known = false;
        else if (!turn)
            first = now;
        else if (now.weights == first.weights)
            weights = (struct weights){true, turn, now.input && now.input == first.input};
        turn++;
    }
    model_close(model);
    return weights;
}
