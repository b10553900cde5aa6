#include "tools/state/merge.h"

#include "tools/base/heap.h"
#include "tools/state/ranges.h"

/* Opened when its time comes and closed at its end, so that processes which follow each other share the memory. */
struct source {
    struct process *process;
    struct model *model;
    struct range_tracker ranges;
    const struct trace_event *event;
};

struct merge {
    struct source *sources;
    struct heap_entry *heap;
    size_t source_count, heap_count;
    bool delivered; /* the event at the top of the heap */
};

/* A process's first events can be a little older than its file. */
static const int64_t opening_margin_ns = 1000000000;

struct merge *merge_open(const struct process_list *processes) {
    struct merge *merge = allocate(sizeof *merge);
    merge->source_count = merge->heap_count = processes->count;
    merge->sources = allocate(processes->count * sizeof *merge->sources);
    merge->heap = allocate(processes->count * sizeof *merge->heap);
    for (size_t i = 0; i < processes->count; i++) {
        merge->sources[i].process = processes->items[i];
        merge->heap[i] = (struct heap_entry){processes->items[i]->start_ns - opening_margin_ns, i};
    }
    heap_build(merge->heap, merge->heap_count);
    return merge;
}

static void source_close(struct source *source) {
    range_tracker_finish(&source->ranges);
    model_close(source->model);
    source->model = NULL;
}

static void advance(struct merge *merge, struct source *source) {
    if (!source->model) {
        source->model = model_open(source->process);
        range_tracker_init(&source->ranges, source->process, &source->model->dropped, NULL);
    }
    if ((source->event = model_next(source->model))) {
        merge->heap[0].time = source->event->time_ns;
        if (source->event->kind >= TRACE_RANGE_PUSH)
            range_tracker_add_event(&source->ranges, source->event);
    } else {
        source_close(source);
        merge->heap[0] = merge->heap[--merge->heap_count];
    }
    heap_sink(merge->heap, merge->heap_count, 0);
}

const struct trace_event *merge_next(struct merge *merge, const struct model **model) {
    while (merge->heap_count) {
        struct source *source = &merge->sources[merge->heap[0].source];
        if (source->model && !merge->delivered) {
            merge->delivered = true;
            *model = source->model;
            return source->event;
        }
        merge->delivered = false;
        advance(merge, source);
    }
    return NULL;
}

const char *merge_range_name(struct merge *merge, const struct call *call) {
    return range_tracker_name(&merge->sources[merge->heap[0].source].ranges, call);
}

void merge_close(struct merge *merge) {
    for (size_t i = 0; i < merge->source_count; i++)
        if (merge->sources[i].model)
            source_close(&merge->sources[i]);
    free(merge->sources);
    free(merge->heap);
    free(merge);
}
