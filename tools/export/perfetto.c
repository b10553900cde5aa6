#include "tools/export/perfetto.h"

#include "tools/base/alloc.h"
#include "tools/export/protobuf.h"
#include "tools/render/output_file.h"

/* The field numbers of perfetto_trace.proto, each named after its message. */
enum {
    TRACE_PACKET = 1,
    PACKET_TIMESTAMP = 8,
    PACKET_SEQUENCE = 10,
    PACKET_EVENT = 11,
    PACKET_INTERNED = 12,
    PACKET_FLAGS = 13,
    PACKET_TRACK = 60,
    TRACK_UUID = 1,
    TRACK_NAME = 2,
    TRACK_PROCESS = 3,
    TRACK_THREAD = 4,
    TRACK_PARENT = 5,
    TRACK_COUNTER = 8,
    PROCESS_PID = 1,
    PROCESS_NAME = 6,
    THREAD_PID = 1,
    THREAD_TID = 2,
    THREAD_NAME = 5,
    COUNTER_UNIT = 3,
    EVENT_ARGUMENT = 4,
    EVENT_TYPE = 9,
    EVENT_NAME_NUMBER = 10,
    EVENT_TRACK = 11,
    EVENT_NAME = 23,
    EVENT_COUNT = 30,
    EVENT_FLOW = 47,
    ARGUMENT_NAME_NUMBER = 1,
    ARGUMENT_INTEGER = 4,
    ARGUMENT_STRING = 6,
    ARGUMENT_NAME = 10,
    INTERNED_EVENT_NAME = 2,
    INTERNED_ARGUMENT_NAME = 3,
    NAME_NUMBER = 1,
    NAME_TEXT = 2,
};

enum {
    UNIT_BYTES = 3,
    STATE_CLEARED = 1,
    NEEDS_STATE = 2,
    MAX_NAMES = 1 << 16,
    FIRST_SPARE_ID = 1 << 22, /* Linux has no pid this large */
    FLUSH_BYTES = 64 << 10,
};

static void open_packet(struct perfetto *perfetto) {
    perfetto->packet = proto_open(&perfetto->bytes, TRACE_PACKET);
    proto_number(&perfetto->bytes, PACKET_SEQUENCE, 1);
}

static void flush(struct perfetto *perfetto) {
    output_write(perfetto->file, perfetto->bytes.bytes, perfetto->bytes.length);
    perfetto->bytes.length = 0;
}

static void close_packet(struct perfetto *perfetto) {
    proto_close(&perfetto->bytes, perfetto->packet);
    if (perfetto->bytes.length >= FLUSH_BYTES)
        flush(perfetto);
}

void perfetto_init(struct perfetto *perfetto, FILE *file) {
    *perfetto =
        (struct perfetto){.file = file, .used_ids = allocate(FIRST_SPARE_ID / 8), .last_spare_id = FIRST_SPARE_ID};
    open_packet(perfetto);
    proto_number(&perfetto->bytes, PACKET_FLAGS, STATE_CLEARED);
    close_packet(perfetto);
}

void perfetto_finish(struct perfetto *perfetto) {
    flush(perfetto);
    text_free(&perfetto->bytes);
    text_free(&perfetto->new_names);
    map_free(&perfetto->event_names, free);
    map_free(&perfetto->argument_names, free);
    free(perfetto->used_ids);
}

uint32_t perfetto_unique_id(struct perfetto *perfetto, uint32_t id) {
    if (!id || id >= FIRST_SPARE_ID || perfetto->used_ids[id / 8] >> id % 8 & 1)
        return ++perfetto->last_spare_id;
    perfetto->used_ids[id / 8] |= (uint8_t)(1 << id % 8);
    return id;
}

static void open_track(struct perfetto *perfetto) {
    open_packet(perfetto);
    perfetto->event = proto_open(&perfetto->bytes, PACKET_TRACK);
    proto_number(&perfetto->bytes, TRACK_UUID, ++perfetto->last_track);
}

static void open_child_track(struct perfetto *perfetto, uint64_t parent, const char *name) {
    open_track(perfetto);
    proto_number(&perfetto->bytes, TRACK_PARENT, parent);
    proto_string(&perfetto->bytes, TRACK_NAME, span_of(name));
}

static uint64_t close_track(struct perfetto *perfetto) {
    proto_close(&perfetto->bytes, perfetto->event);
    close_packet(perfetto);
    return perfetto->last_track;
}

uint64_t perfetto_process_track(struct perfetto *perfetto, uint32_t pid, const char *name) {
    open_track(perfetto);
    size_t process = proto_open(&perfetto->bytes, TRACK_PROCESS);
    proto_number(&perfetto->bytes, PROCESS_PID, pid);
    proto_string(&perfetto->bytes, PROCESS_NAME, span_of(name));
    proto_close(&perfetto->bytes, process);
    return close_track(perfetto);
}

uint64_t perfetto_thread_track(struct perfetto *perfetto, uint32_t pid, uint32_t tid, const char *name) {
    open_track(perfetto);
    size_t thread = proto_open(&perfetto->bytes, TRACK_THREAD);
    proto_number(&perfetto->bytes, THREAD_PID, pid);
    proto_number(&perfetto->bytes, THREAD_TID, tid);
    proto_string(&perfetto->bytes, THREAD_NAME, span_of(name));
    proto_close(&perfetto->bytes, thread);
    return close_track(perfetto);
}

uint64_t perfetto_track(struct perfetto *perfetto, uint64_t parent, const char *name) {
    open_child_track(perfetto, parent, name);
    return close_track(perfetto);
}

uint64_t perfetto_bytes_track(struct perfetto *perfetto, uint64_t parent, const char *name) {
    open_child_track(perfetto, parent, name);
    size_t counter = proto_open(&perfetto->bytes, TRACK_COUNTER);
    proto_number(&perfetto->bytes, COUNTER_UNIT, UNIT_BYTES);
    proto_close(&perfetto->bytes, counter);
    return close_track(perfetto);
}

/* Writes a name's number, or once there are too many names the name itself. */
static void add_name(struct perfetto *perfetto, struct span name, bool is_of_event) {
    struct map *names = is_of_event ? &perfetto->event_names : &perfetto->argument_names;
    uint64_t key = map_key(name), *number = map_get(names, key);
    if (!number && names->count < MAX_NAMES) {
        map_put(names, key, number = allocate(sizeof *number));
        *number = names->count;
        size_t entry = proto_open(&perfetto->new_names, is_of_event ? INTERNED_EVENT_NAME : INTERNED_ARGUMENT_NAME);
        proto_number(&perfetto->new_names, NAME_NUMBER, *number);
        proto_string(&perfetto->new_names, NAME_TEXT, name);
        proto_close(&perfetto->new_names, entry);
    }
    if (number)
        proto_number(&perfetto->bytes, is_of_event ? EVENT_NAME_NUMBER : ARGUMENT_NAME_NUMBER, *number);
    else
        proto_string(&perfetto->bytes, is_of_event ? EVENT_NAME : ARGUMENT_NAME, name);
}

void perfetto_open(struct perfetto *perfetto, enum perfetto_event type, uint64_t track, int64_t time_ns,
                   struct span name) {
    open_packet(perfetto);
    proto_number(&perfetto->bytes, PACKET_TIMESTAMP, time_ns > 0 ? (uint64_t)time_ns : 0);
    proto_number(&perfetto->bytes, PACKET_FLAGS, NEEDS_STATE);
    perfetto->event = proto_open(&perfetto->bytes, PACKET_EVENT);
    proto_number(&perfetto->bytes, EVENT_TYPE, type);
    proto_number(&perfetto->bytes, EVENT_TRACK, track);
    if (name.length)
        add_name(perfetto, name, true);
}

void perfetto_text(struct perfetto *perfetto, struct span name, struct span value) {
    size_t argument = proto_open(&perfetto->bytes, EVENT_ARGUMENT);
    add_name(perfetto, name, false);
    proto_string(&perfetto->bytes, ARGUMENT_STRING, value);
    proto_close(&perfetto->bytes, argument);
}

void perfetto_number(struct perfetto *perfetto, const char *name, int64_t value) {
    size_t argument = proto_open(&perfetto->bytes, EVENT_ARGUMENT);
    add_name(perfetto, span_of(name), false);
    proto_number(&perfetto->bytes, ARGUMENT_INTEGER, (uint64_t)value);
    proto_close(&perfetto->bytes, argument);
}

void perfetto_flow(struct perfetto *perfetto, uint64_t flow) {
    proto_fixed64(&perfetto->bytes, EVENT_FLOW, flow);
}

void perfetto_close(struct perfetto *perfetto) {
    proto_close(&perfetto->bytes, perfetto->event);
    if (perfetto->new_names.length) {
        size_t interned = proto_open(&perfetto->bytes, PACKET_INTERNED);
        text_add_span(&perfetto->bytes, text_span(&perfetto->new_names));
        proto_close(&perfetto->bytes, interned);
        perfetto->new_names.length = 0;
    }
    close_packet(perfetto);
}

void perfetto_end_slice(struct perfetto *perfetto, uint64_t track, int64_t time_ns) {
    perfetto_open(perfetto, PERFETTO_END, track, time_ns, span_of(""));
    perfetto_close(perfetto);
}

void perfetto_count(struct perfetto *perfetto, uint64_t track, int64_t time_ns, int64_t value) {
    perfetto_open(perfetto, PERFETTO_COUNTER, track, time_ns, span_of(""));
    proto_number(&perfetto->bytes, EVENT_COUNT, (uint64_t)value);
    perfetto_close(perfetto);
}
