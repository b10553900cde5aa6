#include "tools/export/tracks.h"

#include "tools/render/units.h"
#include "tools/views/process_view.h"

#include <inttypes.h>

enum {
    SHELF_TRACKS = 16,
    MAX_STREAMS = 1 << 14,
};

struct shelf_track {
    uint64_t track;
    int64_t end_ns;
};

struct thread_tracks {
    uint32_t tid;
    uint64_t calls, ranges;
};

struct stream_tracks {
    char *name;
    struct shelf shelf;
};

void tracks_init(struct tracks *tracks, struct perfetto *perfetto, const struct process *process) {
    struct text name = {0};
    *tracks =
        (struct tracks){.perfetto = perfetto, .process = process, .pid = perfetto_unique_id(perfetto, process->pid)};
    if (process->rank != NO_RANK)
        text_format(&name, "rank %d: ", process->rank);
    process_add_command(&name, process);
    if (tracks->pid != process->pid)
        text_format(&name, " (pid %u on %s)", process->pid, process->host);
    tracks->own = perfetto_process_track(perfetto, tracks->pid, text_string(&name));
    text_free(&name);
}

static void stream_free(void *value) {
    struct stream_tracks *stream = value;
    free(stream->shelf.tracks.items);
    free(stream->name);
    free(stream);
}

void tracks_free(struct tracks *tracks) {
    map_free(&tracks->threads, free);
    map_free(&tracks->streams, stream_free);
    map_free(&tracks->counters, free);
    free(tracks->process_ranges.tracks.items);
}

/* Only the thread that has a lane now is remembered, so that short threads take no memory. */
static struct thread_tracks *thread_of(struct tracks *tracks, uint32_t lane, uint32_t tid) {
    struct thread_tracks *thread = map_get(&tracks->threads, lane);
    if (thread && thread->tid == tid)
        return thread;
    if (!thread)
        map_put(&tracks->threads, lane, thread = allocate(sizeof *thread));
    bool is_main = tid == tracks->process->pid && !tracks->has_main_thread;
    uint32_t id = is_main ? tracks->pid : perfetto_unique_id(tracks->perfetto, tid);
    char name[32];
    snprintf(name, sizeof name, is_main ? "main" : id == tid ? "thread" : "thread (tid %u)", tid);
    tracks->has_main_thread |= is_main;
    *thread = (struct thread_tracks){tid, perfetto_thread_track(tracks->perfetto, tracks->pid, id, name), 0};
    return thread;
}

uint64_t tracks_thread(struct tracks *tracks, uint32_t lane, uint32_t tid) {
    return thread_of(tracks, lane, tid)->calls;
}

uint64_t tracks_thread_ranges(struct tracks *tracks, uint32_t lane, uint32_t tid) {
    struct thread_tracks *thread = thread_of(tracks, lane, tid);
    if (!thread->ranges)
        thread->ranges = perfetto_track(tracks->perfetto, thread->calls, "NVTX");
    return thread->ranges;
}

static uint64_t shelve(struct tracks *tracks, struct shelf *shelf, const char *name, struct interval when) {
    for (size_t i = 0; i < shelf->tracks.count; i++) {
        if (shelf->tracks.items[i].end_ns <= when.start_ns) {
            shelf->tracks.items[i].end_ns = when.end_ns;
            return shelf->tracks.items[i].track;
        }
    }
    uint64_t track = perfetto_track(tracks->perfetto, tracks->own, name);
    if (shelf->tracks.count < SHELF_TRACKS)
        *VECTOR_PUSH(shelf->tracks) = (struct shelf_track){track, when.end_ns};
    return track;
}

uint64_t tracks_range(struct tracks *tracks, const struct nvtx_range *range) {
    const struct thread_tracks *thread = map_get(&tracks->threads, range->lane);
    bool outlived_thread = !range->has_end && thread && thread->tid != range->tid;
    if (range->id || outlived_thread)
        return shelve(tracks, &tracks->process_ranges, "NVTX", (struct interval){range->start_ns, range->end_ns});
    return tracks_thread_ranges(tracks, range->lane, range->tid);
}

static char *stream_name(const struct activity *activity) {
    struct word device = unit_count(activity->device);
    if (activity->source == SOURCE_CUPTI)
        return string_format("GPU %s stream %" PRIu64, device.text, activity->stream);
    return string_format("GPU %s stream 0x%" PRIx64 " (earliest possible starts)", device.text, activity->stream);
}

uint64_t tracks_stream(struct tracks *tracks, const struct activity *activity, struct interval when) {
    uint64_t key = activity_stream_key(activity);
    if (tracks->streams.count == MAX_STREAMS)
        map_free(&tracks->streams, stream_free);
    struct stream_tracks *stream = map_get(&tracks->streams, key);
    if (!stream) {
        map_put(&tracks->streams, key, stream = allocate(sizeof *stream));
        stream->name = stream_name(activity);
    }
    return shelve(tracks, &stream->shelf, stream->name, when);
}

struct counter_track *tracks_counter(struct tracks *tracks, int device) {
    struct counter_track *counter = map_get(&tracks->counters, (uint64_t)device);
    if (counter)
        return counter;
    char *name = device == PINNED_MEMORY ? string_copy("Pinned host memory")
                                         : string_format("GPU %s memory", unit_count(device).text);
    map_put(&tracks->counters, (uint64_t)device, counter = allocate(sizeof *counter));
    *counter = (struct counter_track){perfetto_bytes_track(tracks->perfetto, tracks->own, name), -1};
    free(name);
    return counter;
}
