#include "shim/device/algorithms.h"

#include "shim/base/map.h"
#include "shim/bind/library.h"
#include "shim/device/state.h"
#include "shim/device/versions.h"
#include "shim/process/trace.h"

enum {
    DESCRIPTOR_ENGINE = 2,
    DESCRIPTOR_ENGINE_CONFIG = 3,
    DESCRIPTOR_KNOB_CHOICE = 7,
    CONFIG_ENGINE = 300,
    CONFIG_KNOB_CHOICES = 302,
    PLAN_ENGINE_CONFIG = 401,
    PLAN_WORKSPACE_SIZE = 402,
    KNOB_TYPE = 600,
    KNOB_VALUE = 601,
    ENGINE_GLOBAL_INDEX = 1301,
    TYPE_INT64 = 3,
    TYPE_KNOB_TYPE = 9,
    TYPE_DESCRIPTOR = 15,
    MOST_KNOBS = 48,
};

struct backend {
    int (*create)(int type, void **descriptor);
    int (*destroy)(void *descriptor);
    int (*get)(void *descriptor, int attribute, int type, int64_t capacity, int64_t *count, void *values);
};

/* The value plus 1, or 0 if cuDNN does not give it. */
static uint64_t number_plus_one(const struct backend *backend, void *descriptor, int attribute) {
    int64_t value = -1, count = 0;
    return backend->get(descriptor, attribute, TYPE_INT64, 1, &count, &value) == 0 && value >= 0 ? (uint64_t)value + 1
                                                                                                 : 0;
}

/* cuDNN answers with descriptors by filling in empty ones. Returns how many it filled, of the `*made` that exist. */
static int64_t get_descriptors(const struct backend *backend, void *parent, int attribute, int type, void **descriptors,
                               int64_t *made) {
    int64_t wanted = *made, count = 0;
    for (*made = 0; *made < wanted && backend->create(type, &descriptors[*made]) == 0;)
        ++*made;
    bool filled = *made == wanted && backend->get(parent, attribute, TYPE_DESCRIPTOR, wanted, &count, descriptors) == 0;
    return filled && count <= wanted ? count : 0;
}

static void destroy_descriptors(const struct backend *backend, void **descriptors, int64_t count) {
    while (count--)
        backend->destroy(descriptors[count]);
}

static size_t read_knobs(const struct backend *backend, void *config, uint64_t *pairs) {
    void *knobs[MOST_KNOBS] = {0};
    int64_t made = MOST_KNOBS;
    int64_t count = get_descriptors(backend, config, CONFIG_KNOB_CHOICES, DESCRIPTOR_KNOB_CHOICE, knobs, &made);
    size_t used = 0;
    for (int64_t i = 0; i < count; i++) {
        int32_t type = -1;
        int64_t value = 0, one;
        if (backend->get(knobs[i], KNOB_TYPE, TYPE_KNOB_TYPE, 1, &one, &type) == 0 && type >= 0 &&
            backend->get(knobs[i], KNOB_VALUE, TYPE_INT64, 1, &one, &value) == 0) {
            pairs[used++] = (uint32_t)type;
            pairs[used++] = (uint64_t)value;
        }
    }
    destroy_descriptors(backend, knobs, made);
    return used;
}

static void describe_plan(const struct call *call, void *plan) {
    const struct library *library = call->function->library;
    struct backend backend = {library_function(library, "cudnnBackendCreateDescriptor"),
                              library_function(library, "cudnnBackendDestroyDescriptor"),
                              library_function(library, "cudnnBackendGetAttribute")};
    if (!backend.create || !backend.destroy || !backend.get || library_is_logging(FAMILY_CUDNN))
        return;
    uint64_t numbers[3 + 2 * MOST_KNOBS] = {(uintptr_t)plan, 0, number_plus_one(&backend, plan, PLAN_WORKSPACE_SIZE)};
    size_t count = 3;
    void *config = NULL, *engine = NULL;
    int64_t configs = 1, engines = 0;
    if (get_descriptors(&backend, plan, PLAN_ENGINE_CONFIG, DESCRIPTOR_ENGINE_CONFIG, &config, &configs)) {
        engines = 1;
        if (get_descriptors(&backend, config, CONFIG_ENGINE, DESCRIPTOR_ENGINE, &engine, &engines))
            numbers[1] = number_plus_one(&backend, engine, ENGINE_GLOBAL_INDEX);
        count += read_knobs(&backend, config, numbers + count);
    }
    destroy_descriptors(&backend, &engine, engines);
    destroy_descriptors(&backend, &config, configs);
    struct lane *lane = call->lane;
    if (!lane_has_room(lane, count * VARINT_MAX) && !lane_flush(lane))
        return;
    const uint8_t *start = lane_payload(lane);
    if (lane_event(lane, EVENT_PLAN, numbers, count, (struct span){0}) && lane->next - start <= LONGEST_PLAN)
        lane->plan_size = (size_t)((uint8_t *)mempcpy(lane->plan, start, (size_t)(lane->next - start)) - lane->plan);
}

/* Only a plan made from an engine configuration is asked: a query that fails would replace cuDNN's last error. */
static void watch_plan(const struct call *call) {
    struct device_state *state = device_state(call->thread);
    if (call->result || call->frame->depth)
        return;
    if (call->function->signature->key != NO_PARAMETER) {
        if (call_argument(call, call->function->signature->key) == PLAN_ENGINE_CONFIG)
            state->unfinished_plan = call_argument(call, 0);
    } else if (state->unfinished_plan && call_argument(call, 0) == state->unfinished_plan) {
        state->unfinished_plan = 0;
        if (call->function->signature->role == ROLE_SET)
            describe_plan(call, call_pointer(call, 0));
    }
}

const struct observer plan_observer = {
    .names = "cudnnBackendSetAttribute cudnnBackendFinalize cudnnBackendDestroyDescriptor",
    .in_pauses = true,
    .skips_repeats = true,
    .after = watch_plan,
};

enum {
    ALGORITHM_SIZE = 64,
    HEURISTIC_RESULT_SIZE = 96,
    MOST_RESULTS = 32
};

static struct map noted_algorithms;

static void note_algorithm(const struct call *call, const void *place) {
    const struct number_field *attributes[] = {FIELD(lt_algorithm, id),      FIELD(lt_algorithm, tile),
                                               FIELD(lt_algorithm, split_k), FIELD(lt_algorithm, reduction),
                                               FIELD(lt_algorithm, swizzle), FIELD(lt_algorithm, custom),
                                               FIELD(lt_algorithm, stages)};
    uint64_t algorithm[ALGORITHM_SIZE / 8];
    if (!peek(&call->thread->readable, algorithm, place, sizeof algorithm))
        return;
    uint64_t key = checksum(algorithm, sizeof algorithm);
    if (map_get(&noted_algorithms, key))
        return;
    map_put(&noted_algorithms, key, 1);
    int (*get)(const void *, int, void *, size_t, size_t *) =
        library_function(call->function->library, "cublasLtMatmulAlgoConfigGetAttribute");
    if (!get || library_is_logging(FAMILY_CUBLASLT))
        return;
    struct note note = note_begin(NOTE(lt_algorithm));
    text_add_hex(note_begin_field(&note, FIELD(lt_algorithm, bytes)), algorithm, sizeof algorithm);
    note_end_field(&note);
    for (int attribute = 0; attribute < (int)COUNT_OF(attributes); attribute++) {
        int32_t value = 0;
        size_t size = 0;
        if (get(algorithm, attribute, &value, sizeof value, &size) == 0 && size == sizeof value)
            note_number(&note, attributes[attribute], value);
    }
    trace_note(&note);
}

static void note_algorithms(const struct call *call) {
    enum {
        MATMUL_ALGORITHM = 12,
        RESULTS = 8,
        RESULT_COUNT = 9
    };
    int32_t count = 0;
    if (call->result)
        return;
    if (call->function->signature->traits & TRAIT_COMPUTE)
        note_algorithm(call, call_pointer(call, MATMUL_ALGORITHM));
    else if (peek(&call->thread->readable, &count, call_pointer(call, RESULT_COUNT), sizeof count))
        for (int32_t i = 0; i < count && i < MOST_RESULTS; i++)
            note_algorithm(call, (const char *)call_pointer(call, RESULTS) + (size_t)i * HEURISTIC_RESULT_SIZE);
}

const struct observer lt_algorithm_observer = {
    .names = "cublasLtMatmul cublasLtMatmulAlgoGetHeuristic", .skips_repeats = true, .after = note_algorithms};

void algorithms_after_fork(void) {
    map_clear(&noted_algorithms);
}
