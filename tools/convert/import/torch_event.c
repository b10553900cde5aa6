#include "tools/convert/import/torch_event.h"

#include "tools/trace/limits.h"

#include <ctype.h>
#include <strings.h>

enum {
    KEY_PLACES = 512
};

static const struct key_name {
    const char *name;
    unsigned key;
} key_names[] = {
    {"Input Dims", INPUT_SHAPES},
    {"Input dims", INPUT_SHAPES},
    {"Input type", INPUT_TYPES},
    {"Input Strides", INPUT_STRIDES},
    {"In msg nelems", INPUT_ELEMENTS},
    {"dtype", INPUT_ELEMENT_TYPE},
    {"Group size", INPUT_RANKS},
    {"ph", KEY_PHASE},
    {"cat", KEY_CATEGORY},
    {"name", KEY_NAME},
    {"pid", KEY_PID},
    {"tid", KEY_TID},
    {"ts", KEY_START},
    {"dur", KEY_DURATION},
    {"args", KEY_ARGUMENTS},
    {"correlation", KEY_CORRELATION},
    {"device", KEY_DEVICE},
    {"stream", KEY_STREAM},
    {"bytes", KEY_BYTES},
    {"grid", KEY_GRID},
    {"block", KEY_BLOCK},
    {"Call stack", KEY_STACK},
    {"Sequence number", KEY_SEQUENCE},
    {"Fwd thread id", KEY_FORWARD_THREAD},
    {"id", KEY_ID},
    {"computeMajor", KEY_MAJOR},
    {"computeMinor", KEY_MINOR},
    {"totalGlobalMem", KEY_MEMORY},
    {"numSms", KEY_MULTIPROCESSORS},
    {"rank", KEY_RANK},
    {"world_size", KEY_WORLD_SIZE},
    {"baseTimeNanoseconds", KEY_EPOCH},
    {"cuda_driver_version", KEY_DRIVER},
    {"host_name", KEY_HOST},
    {"traceEvents", KEY_EVENTS},
    {"deviceProperties", KEY_DEVICES},
    {"computeProperties", KEY_DEVICES},
    {"distributedInfo", KEY_JOB},
};

static size_t place_of(struct span name) {
    return (name.length * 31 + (size_t)(uint8_t)name.text[0] * 7 + (uint8_t)name.text[name.length - 1]) % KEY_PLACES;
}

/* Most of a file is keys, so they are found by a hash that costs next to nothing. */
enum key key_named(struct span name) {
    static struct {
        struct span name;
        enum key key;
    } places[KEY_PLACES + COUNT_OF(key_names)];
    static bool is_filled;
    for (size_t i = 0; !is_filled && i < COUNT_OF(key_names); i++) {
        size_t at = place_of(span_of(key_names[i].name));
        while (places[at].name.length)
            at++;
        places[at].name = span_of(key_names[i].name);
        places[at].key = key_names[i].key;
    }
    is_filled = true;
    for (size_t at = name.length ? place_of(name) : 0; places[at].name.length; at++)
        if (span_equals(places[at].name, name))
            return places[at].key;
    return KEY_OTHER;
}

void fields_clear(struct fields *fields) {
    for (size_t i = 0; i < KEYS_WITH_VALUES; i++)
        fields->values[i].length = 0;
}

void fields_free(struct fields *fields) {
    for (size_t i = 0; i < KEYS_WITH_VALUES; i++)
        text_free(&fields->values[i]);
}

static struct span field(const struct fields *fields, unsigned key) {
    return text_span(&fields->values[key]);
}

static int64_t number(const struct fields *fields, enum key key) {
    return span_number(field(fields, key));
}

/* An id is a number, or a text such as "25738" or "stream 7". */
static uint32_t id_of(struct span text) {
    for (size_t i = 0; i < text.length; i++)
        if (isdigit((uint8_t)text.text[i]))
            return (uint32_t)span_number((struct span){text.text + i, text.length - i});
    return text.length ? (uint32_t)map_key(text) >> 1 : 0;
}

/* A double would lose the fraction of a time since 1970. -1 if it is no time. */
static int64_t nanoseconds_of(struct span microseconds) {
    char copy[48] = "", *end;
    if (!microseconds.length || microseconds.length >= sizeof copy)
        return -1;
    uint64_t ns = 0;
    size_t at = 0, count = microseconds.length;
    const char *text = microseconds.text;
    for (; at < count && at < 16 && isdigit((uint8_t)text[at]); at++)
        ns = ns * 10 + (uint64_t)(text[at] - '0') * 1000;
    if (at < count && text[at] == '.')
        for (unsigned scale = 100; ++at < count && isdigit((uint8_t)text[at]); scale /= 10)
            ns += (uint64_t)(text[at] - '0') * scale;
    if (at == count)
        return ns >> 62 ? -1 : (int64_t)ns;
    double value = strtod(memcpy(copy, text, count), &end) * 1000;
    return !*end && value >= 0 && value < 4e18 ? (int64_t)(value + 0.5) : -1;
}

enum category {
    CATEGORY_OTHER,
    CATEGORY_OPERATOR,
    CATEGORY_OPERATOR_OR_RANGE,
    CATEGORY_RANGE,
    CATEGORY_FUNCTION,
    CATEGORY_CALL,
    CATEGORY_KERNEL,
    CATEGORY_COPY,
    CATEGORY_MEMSET,
};

static enum category category_named(struct span name) {
    static const struct {
        const char *name;
        enum category category;
    } names[] = {{"cpu_op", CATEGORY_OPERATOR},   {"python_function", CATEGORY_FUNCTION},
                 {"cuda_runtime", CATEGORY_CALL}, {"kernel", CATEGORY_KERNEL},
                 {"cuda_driver", CATEGORY_CALL},  {"gpu_memcpy", CATEGORY_COPY},
                 {"gpu_memset", CATEGORY_MEMSET}, {"user_annotation", CATEGORY_RANGE},
                 {"runtime", CATEGORY_CALL},      {"memcpy", CATEGORY_COPY},
                 {"memset", CATEGORY_MEMSET},     {"operator", CATEGORY_OPERATOR_OR_RANGE}};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (name.length == strlen(names[i].name) && !strncasecmp(name.text, names[i].name, name.length))
            return names[i].category;
    return CATEGORY_OTHER;
}

static void read_extent(uint32_t *extent, struct span list) {
    span_cut(&list, '[');
    for (int axis = 0; axis < 3; axis++)
        extent[axis] = (uint32_t)span_number(span_cut(&list, ','));
}

static enum copy_side side_named(struct span words) {
    return span_starts(words, "Pageable")                                ? SIDE_PAGEABLE
           : span_starts(words, "Pinned")                                ? SIDE_PINNED
           : span_starts(words, "Device") || span_starts(words, "Array") ? SIDE_DEVICE
                                                                         : SIDE_UNKNOWN;
}

/* A copy is named as in "Memcpy HtoD (Pageable -> Device)". */
static void read_sides(struct recorded_work *work, struct span name) {
    span_cut(&name, '(');
    work->from_side = side_named(name);
    span_cut(&name, '>');
    span_cut(&name, ' ');
    work->to_side = side_named(name);
}

static void add_work(struct recording *recording, const struct fields *event, struct recorded_work work) {
    uint32_t device = id_of(field(event, event->values[KEY_DEVICE].length ? KEY_DEVICE : KEY_PID));
    work.device_plus_one = device < LIMIT_DEVICES ? (uint16_t)(device + 1) : 0;
    work.stream = id_of(field(event, event->values[KEY_STREAM].length ? KEY_STREAM : KEY_TID));
    work.correlation = (uint64_t)number(event, KEY_CORRELATION);
    work.bytes = (uint64_t)number(event, KEY_BYTES);
    read_extent(work.grid, field(event, KEY_GRID));
    read_extent(work.block, field(event, KEY_BLOCK));
    if (work.kind == ACTIVITY_KERNEL)
        work.name = recording_keep(recording, field(event, KEY_NAME));
    else if (work.kind == ACTIVITY_COPY)
        read_sides(&work, field(event, KEY_NAME));
    recording_add_work(recording, recording->processes.items[0], work);
}

static void add_scope(struct recording *recording, const struct fields *event, enum category category,
                      struct recorded_scope scope) {
    struct span name = field(event, KEY_NAME), inputs[INPUTS];
    /* Built-in functions and modules have no line. */
    if (category == CATEGORY_FUNCTION && (span_starts(name, "<built-in") || span_starts(name, "nn.Module: ")))
        return;
    bool is_mark = memchr(name.text, '#', name.length);
    scope.sort = category == CATEGORY_FUNCTION            ? SCOPE_FUNCTION
                 : span_starts(name, RANGE_OF_COLLECTIVE) ? SCOPE_OPERATOR
                 : category == CATEGORY_RANGE || is_mark  ? SCOPE_RANGE
                 : category == CATEGORY_OPERATOR          ? SCOPE_OPERATOR
                                                          : scope_sort_by_name(name);
    scope.name = recording_keep(recording, name);
    if (category != CATEGORY_FUNCTION) {
        for (enum input input = 0; input < INPUTS; input++)
            inputs[input] = field(event, input);
        scope.inputs = recording_inputs(recording, inputs);
        scope.stack = recording_keep(recording, field(event, KEY_STACK));
        scope.sequence_plus_one = event->values[KEY_SEQUENCE].length ? (uint32_t)number(event, KEY_SEQUENCE) + 1 : 0;
        scope.is_backward = number(event, KEY_FORWARD_THREAD) > 0;
    }
    recording_add_scope(recording, recording->processes.items[0], id_of(field(event, KEY_TID)), scope);
}

bool torch_add_event(struct recording *recording, const struct fields *event) {
    struct recorded_process *process = recording->processes.items[0];
    if (span_is(field(event, KEY_PHASE), "M") && span_is(field(event, KEY_NAME), "process_name") && !process->program)
        process->program = recording_keep(recording, field(event, KEY_LABEL));
    enum category category =
        span_is(field(event, KEY_PHASE), "X") ? category_named(field(event, KEY_CATEGORY)) : CATEGORY_OTHER;
    if (!category)
        return false;
    int64_t start_ns = nanoseconds_of(field(event, KEY_START)), ns = nanoseconds_of(field(event, KEY_DURATION));
    if (start_ns < 0 || ns < 0) {
        recording->skipped += category >= CATEGORY_CALL; /* a scope that was still open at the end has no length */
        return true;
    }
    if (category <= CATEGORY_CALL && !process->pid)
        process->pid = id_of(field(event, KEY_PID));
    if (category < CATEGORY_CALL)
        add_scope(recording, event, category, (struct recorded_scope){.start_ns = start_ns, .end_ns = start_ns + ns});
    else if (category == CATEGORY_CALL)
        recording_add_call(recording, process, id_of(field(event, KEY_TID)),
                           (struct recorded_call){start_ns, start_ns + ns, (uint64_t)number(event, KEY_CORRELATION),
                                                  .name = recording_keep(recording, field(event, KEY_NAME))});
    else
        add_work(recording, event,
                 (struct recorded_work){start_ns, start_ns + ns, .kind = (uint8_t)(category - CATEGORY_KERNEL)});
    return true;
}

void torch_add_device(struct recording *recording, const struct fields *device) {
    struct recorded_device read = {device->values[KEY_ID].length ? number(device, KEY_ID)
                                                                 : (int64_t)recording->devices.count,
                                   number(device, KEY_MAJOR),
                                   number(device, KEY_MINOR),
                                   number(device, KEY_MEMORY),
                                   number(device, KEY_MULTIPROCESSORS),
                                   recording_keep(recording, field(device, KEY_NAME))};
    if (recording->devices.count < LIMIT_DEVICES)
        *VECTOR_PUSH(recording->devices) = read;
}

void torch_add_facts(struct recording *recording, const struct fields *file) {
    int64_t rank = file->values[KEY_RANK].length ? number(file, KEY_RANK) : -1;
    recording->rank_plus_one = rank >= 0 && rank < INT32_MAX ? rank + 1 : 0;
    recording->world_size = number(file, KEY_WORLD_SIZE);
    recording->epoch_ns = number(file, KEY_EPOCH);
    recording->driver_version = number(file, KEY_DRIVER);
    recording->host = recording_keep(recording, field(file, KEY_HOST));
}
