#include "tools/repro/stages.h"

#include "tools/libraries/module.h"
#include "tools/repro/replay.h"

enum {
    MOST_CARRIERS = 1 << 16,
    MOST_STAGES = 32,
};

/* The latest round of stages. */
struct history {
    uint64_t serial;
    struct record *stages[MOST_STAGES];
    size_t count;
};

static const struct sequence *sequence_of(const struct function *function) {
    const struct sequence *sequence = module_of(function->signature->family)->sequences;
    while (sequence && sequence->functions && !name_matches(function->name, sequence->functions))
        sequence++;
    return sequence && sequence->functions ? sequence : NULL;
}

/* A stage is often called twice: without its buffer to ask for the size, and then with it. */
static bool is_same_stage(const struct call *call, const struct arguments *other) {
    struct arguments arguments;
    if (call->function != other->call->function)
        return false;
    arguments_decode(&arguments, call);
    for (int i = 0; i < arguments.signature->parameter_count; i++)
        if (arguments.signature->parameters[i].type.kind == VALUE_POINTER &&
            !arguments.raw[i].value != !other->raw[i].value)
            return false;
    return true;
}

/* A stage that comes again starts a new round from there. */
static size_t count_before(const struct history *history, const struct arguments *arguments) {
    size_t count = 0;
    while (count < history->count && !is_same_stage(&history->stages[count]->call, arguments))
        count++;
    return count;
}

static void shorten(struct history *history, size_t count) {
    while (history->count > count)
        record_release(history->stages[--history->count]);
}

void stages_add_call(struct stages *stages, const struct objects *objects, const struct call *call) {
    const struct sequence *sequence = sequence_of(call->function);
    struct arguments arguments;
    if (!sequence || !call_succeeded(call) || !objects_are_complete(objects, call->start_ns) ||
        !name_matches(call->function->name, sequence->stages))
        return;
    arguments_decode(&arguments, call);
    const struct object *carrier = objects_argument(objects, &arguments, sequence->carrier);
    struct history *history = carrier ? map_get(&stages->by_carrier, carrier->handle) : NULL;
    if (carrier && !history && stages->by_carrier.count < MOST_CARRIERS)
        map_put(&stages->by_carrier, carrier->handle, history = allocate(sizeof *history));
    if (!history)
        return;
    if (history->serial != carrier->serial)
        shorten(history, 0);
    history->serial = carrier->serial;
    size_t place = count_before(history, &arguments);
    /* Asking for a size again undoes nothing. */
    if (place < history->count && call_traits(call) & TRAIT_QUESTION) {
        record_release(history->stages[place]);
        history->stages[place] = objects_keep_call(objects, &arguments);
        return;
    }
    shorten(history, place);
    if (history->count < MOST_STAGES)
        history->stages[history->count++] = objects_keep_call(objects, &arguments);
}

static bool has_stages(const struct catalog *catalog, const struct sequence *sequence) {
    for (size_t i = 0; i < catalog->functions.count; i++)
        if (sequence_of(catalog->functions.items[i]) == sequence &&
            name_matches(catalog->functions.items[i]->name, sequence->stages))
            return true;
    return false;
}

void stages_write(const struct stages *stages, struct program *program, const struct call *chosen) {
    const struct sequence *sequence = sequence_of(chosen->function);
    struct arguments arguments;
    arguments_decode(&arguments, chosen);
    const struct object *carrier = sequence ? objects_argument(program->objects, &arguments, sequence->carrier) : NULL;
    if (!carrier || !carrier->creation)
        return;
    if (!objects_are_complete(program->objects, chosen->start_ns) && has_stages(chosen->function->catalog, sequence))
        program_refuse(
            program, "it may depend on earlier calls that the trace cannot tie to it; GPUTRACE_RECORD=work keeps them");
    const struct history *history = map_get(&stages->by_carrier, carrier->handle);
    size_t count = history && history->serial == carrier->serial ? count_before(history, &arguments) : 0;
    if (process_may_lack_between(program->objects->process, CALLS_WORK, carrier->creation->call.start_ns,
                                 chosen->start_ns))
        program_note(program, "The trace has gaps, so an earlier stage that this call needs may be missing.");
    for (size_t i = 0; i < count; i++)
        replay_stage(program, history->stages[i]);
}

static void free_history(void *history) {
    shorten(history, 0);
    free(history);
}

void stages_free(struct stages *stages) {
    map_free(&stages->by_carrier, free_history);
}
