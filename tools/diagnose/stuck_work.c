#include "tools/diagnose/stuck_work.h"

#include "tools/diagnose/speed.h"

enum {
    MAX_LISTED = 6,
    DEEPEST_QUEUE = QUEUE_DEPTH + QUEUE_DEPTH / 8,
};

/* Each outweighs all that follow it. */
enum {
    IS_ON_ITS_STREAM = 4,
    IS_NO_COPY = 2,
    IS_NEW = 1,
};

/* All the unfinished launches of one kernel from one line. */
struct unfinished {
    struct queued work; /* the nearest */
    uint64_t distance;  /* from where the stream should have stopped */
    int score;
};

/* All zeros is an empty one. */
struct lineup {
    VECTOR(struct unfinished) all;
    struct map by_key; /* their index, plus one */
    bool has_finished_any;
};

/* The numbers in a queue that may be stuck, and the likeliest of them. */
struct range {
    uint64_t first, likeliest, end;
};

static uint64_t back_from(uint64_t end, uint64_t count, uint64_t first) {
    return end - first > count ? end - count : first;
}

static struct range find_range(const struct queues *queues, const struct queue *queue, struct stuck_call call,
                               bool is_each_timed) {
    uint64_t first = queue_first_unfinished(queues, queue), end = queue->submitted;
    while (end > first && queue_at(queue, end - 1)->start_ns > call.start_ns)
        end--;
    if (!call.finds_queue_full || end - first <= SHALLOWEST_FULL_QUEUE)
        return (struct range){first, first, end};
    /* Each launch collects the events that are ready, so with a pair around every piece of work they are up to date. */
    if (is_each_timed)
        return (struct range){first, first, first + 1};
    return (struct range){back_from(end, DEEPEST_QUEUE, first), back_from(end, QUEUE_DEPTH, first),
                          end - SHALLOWEST_FULL_QUEUE};
}

static void add_unfinished(struct lineup *lineup, struct unfinished unfinished) {
    uint64_t parts[] = {unfinished.work.function->index, (uint64_t)unfinished.work.kernel, unfinished.work.site};
    uint64_t key = map_key((struct span){(const char *)parts, sizeof parts});
    size_t place = (uintptr_t)map_get(&lineup->by_key, key);
    struct unfinished *known = place ? &lineup->all.items[place - 1] : VECTOR_PUSH(lineup->all);
    if (!place)
        map_put(&lineup->by_key, key, (void *)lineup->all.count);
    if (!place || unfinished.score > known->score ||
        (unfinished.score == known->score && unfinished.distance < known->distance))
        *known = unfinished;
}

static void add_queue(struct lineup *lineup, const struct queues *queues, const struct queue *queue,
                      struct stuck_call call, bool is_each_timed) {
    struct range range = find_range(queues, queue, call, is_each_timed);
    bool is_its_stream = !call.place.has_stream || !queue->place.has_stream || queue->place.stream == call.place.stream;
    lineup->has_finished_any |= range.first > 0;
    for (uint64_t number = range.first; number < range.end; number++) {
        const struct queued *work = queue_at(queue, number);
        bool is_new = queues_first_launch_ns(queues, work->kernel) >= queue_at(queue, range.first)->start_ns;
        add_unfinished(lineup,
                       (struct unfinished){
                           *work, number > range.likeliest ? number - range.likeliest : range.likeliest - number,
                           is_its_stream * IS_ON_ITS_STREAM +
                               !(work->function->traits & (TRAIT_COPY | TRAIT_MEMSET)) * IS_NO_COPY + is_new * IS_NEW});
    }
}

static int compare_unfinished(const void *left, const void *right) {
    const struct unfinished *a = left, *b = right;
    if (a->score != b->score)
        return COMPARE(b->score, a->score);
    return a->distance != b->distance ? COMPARE(a->distance, b->distance) : COMPARE(a->work.start_ns, b->work.start_ns);
}

static bool stands_out(const struct lineup *lineup) {
    const struct unfinished *first = lineup->all.items;
    for (const struct unfinished *other = first + 1; other < first + lineup->all.count; other++)
        if (other->work.kernel != first->work.kernel)
            return other->score < first->score;
    return true;
}

static void list_work(struct finding *finding, struct inquiry *inquiry, const struct unfinished *unfinished,
                      bool has_finished_any) {
    const char *kernel = inquiry_kernel_name(inquiry, unfinished->work.kernel);
    finding_evidence(finding, "  %s%s%s (call %s)%s%s", kernel ? kernel : "", kernel ? " by " : "",
                     unfinished->work.function->name, unit_id(unfinished->work.call_id).text,
                     at_site(stack_site(sites_stack(&inquiry->process->catalog, unfinished->work.site))).text,
                     unfinished->score & IS_NEW && has_finished_any ? "; it had not run before" : "");
}

void finding_add_stuck_work(struct finding *finding, struct inquiry *inquiry, struct stuck_call call) {
    const struct queues *queues = inquiry->pass->queues;
    const char *source = note_text(catalog_last(&inquiry->process->catalog, NOTE(timing)), FIELD(timing, source));
    bool is_each_timed =
        source && !strcmp(source, source_name(SOURCE_EVENT)) && !inquiry->process->file.header.lost_activities;
    struct lineup lineup = {0};
    for (size_t i = 0; i < queues->all.count; i++)
        add_queue(&lineup, queues, queues->all.items[i], call, is_each_timed);
    VECTOR_SORT(lineup.all, compare_unfinished);
    if (call.finds_queue_full)
        finding_evidence(finding, "That call likely waits for room in the device's queue, which holds about 1,000 "
                                  "pieces of work. The last ones to be launched have not started.");
    if (lineup.all.count) {
        finding_evidence(finding, "The work that may be stuck, the likeliest first:");
    } else if (queues->current) {
        finding_evidence(finding, "All the work before it is known to have finished. The last was:");
        list_work(finding, inquiry,
                  &(struct unfinished){.work = *queue_at(queues->current, queues->current->submitted - 1)}, true);
    }
    for (size_t i = 0; i < lineup.all.count && i < MAX_LISTED; i++)
        list_work(finding, inquiry, &lineup.all.items[i], lineup.has_finished_any);
    if (lineup.all.count > MAX_LISTED)
        finding_evidence(finding, "  and %s more", unit_count((int64_t)lineup.all.count - MAX_LISTED).text);
    const char *kernel = lineup.all.count && stands_out(&lineup) && finding->severity == SEVERITY_ERROR
                             ? inquiry_kernel_name(inquiry, lineup.all.items->work.kernel)
                             : NULL;
    if (kernel)
        finding_title(finding, "%s The kernel that does not end is likely %s.", finding->title, kernel);
    map_free(&lineup.by_key, NULL);
    free(lineup.all.items);
}
