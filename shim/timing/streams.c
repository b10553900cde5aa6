#include "shim/timing/streams.h"

#include "shim/base/map.h"
#include "shim/device/driver.h"

enum {
    MOST_CAPTURES = 128
};

/* Tracked from the setters, since a getter would crash on a bad handle in the shim's name. */
static struct map streams_of_handles, config_offsets;

static void set_stream_of_handle(const struct call *call) {
    if (call->result)
        return;
    bool creates = call->function->stream_parameter == NO_PARAMETER;
    void *stream = creates ? NULL : call_pointer(call, call->function->stream_parameter);
    map_put(&streams_of_handles, call_handle(call, 0), (uintptr_t)(stream ? stream : STREAM_LEGACY));
}

const struct observer handle_stream_observer = {
    .traits = TRAIT_BINDS_STREAM,
    .essential = true,
    .after = set_stream_of_handle,
};

static bool read_configured_stream(const struct call *call, void **stream) {
    const struct function *function = call->function;
    uint64_t offset = map_get(&config_offsets, (uintptr_t)function);
    if (!offset) {
        const char *field = function->signature->family == FAMILY_DRIVER ? "hStream" : "stream";
        offset = (uint64_t)function_field_offset(function, function->config_parameter, field);
        map_put(&config_offsets, (uintptr_t)function, offset);
    }
    return peek(&call->thread->readable, stream, (const char *)call_pointer(call, function->config_parameter) + offset,
                sizeof *stream);
}

void *stream_of(const struct call *call) {
    const struct function *function = call->function;
    void *stream = NULL;
    if (function->stream_parameter != NO_PARAMETER)
        stream = call_pointer(call, function->stream_parameter);
    else if (function->signature->traits & TRAIT_COMPUTE)
        return (void *)map_get(&streams_of_handles, call_handle(call, 0));
    else if (function->config_parameter != NO_PARAMETER && !read_configured_stream(call, &stream))
        return NULL;
    return stream ? stream : function->signature->traits & TRAIT_PER_THREAD ? STREAM_PER_THREAD : STREAM_LEGACY;
}

enum capture_state stream_capture_state(void *stream) {
    int status = -1;
    bool needs_context = stream == STREAM_LEGACY || stream == STREAM_PER_THREAD;
    if ((needs_context && !driver_current_context()) || DRIVER(cuStreamIsCapturing, stream, &status) != 0 || status < 0)
        return CAPTURE_UNKNOWN;
    return status ? CAPTURE_ACTIVE : CAPTURE_NONE;
}

struct lock captures_lock;

/* The runtime and the driver each report the same capture. */
static struct open_capture {
    const void *stream;
    enum family family;
} captures[MOST_CAPTURES];
static unsigned capture_count;

bool captures_are_open(void) {
    return LOAD(capture_count) != 0;
}

static struct open_capture capture_of(const struct call *call) {
    const void *stream = stream_of(call);
    return (struct open_capture){stream == STREAM_PER_THREAD ? call->thread : stream,
                                 call->function->signature->family};
}

static void before_capture_call(const struct call *call) {
    if (!call_does(call, TRAIT_BEGINS_CAPTURE))
        return;
    lock_take(&captures_lock);
    if (capture_count < MOST_CAPTURES) {
        captures[capture_count] = capture_of(call);
        STORE(capture_count, capture_count + 1);
    }
    lock_release(&captures_lock);
}

/* An end that fails has usually ended the capture all the same, so the driver is asked. */
static void after_capture_call(const struct call *call) {
    bool begins = call_does(call, TRAIT_BEGINS_CAPTURE);
    if (!captures_are_open() || (begins && !call->result) ||
        (!begins && call->result && stream_capture_state(stream_of(call)) == CAPTURE_ACTIVE))
        return;
    struct open_capture ended = capture_of(call);
    lock_take(&captures_lock);
    for (unsigned i = 0; i < capture_count; i++)
        if (captures[i].stream == ended.stream && captures[i].family == ended.family) {
            captures[i] = captures[capture_count - 1];
            STORE(capture_count, capture_count - 1);
            break;
        }
    lock_release(&captures_lock);
}

const struct observer capture_observer = {
    .traits = TRAIT_BEGINS_CAPTURE | TRAIT_ENDS_CAPTURE,
    .essential = true,
    .before = before_capture_call,
    .after = after_capture_call,
};
