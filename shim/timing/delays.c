#include "shim/timing/delays.h"

#include "shim/base/clock.h"
#include "shim/base/files.h"
#include "shim/stacks/site.h"
#include "shim/store/file.h"

enum {
    LEAST_NS = 300000
};

struct watched {
    uint32_t tid;
    int64_t delay_ns;
};

/* The second number of its schedstat, or -1 where the kernel keeps none. */
static int64_t delay_of(uint32_t tid) {
    char name[48], line[80];
    struct text path = text_in(name, sizeof name), content = text_in(line, sizeof line);
    text_format(&path, "/proc/self/task/%u/schedstat", tid);
    file_read(name, &content);
    struct span rest = {content.bytes, content.length};
    span_cut(&rest, ' ');
    return rest.length ? span_number(rest) : -1;
}

static uint64_t growth_of(struct watched *watched, const struct thread *thread) {
    const struct lane *lane = thread ? LOAD(thread->lane) : NULL;
    struct watched before = *watched;
    watched->tid = lane ? LOAD(lane->tid) : 0;
    watched->delay_ns = watched->tid ? delay_of(watched->tid) : -1;
    return before.tid == watched->tid && before.delay_ns >= 0 && watched->delay_ns > before.delay_ns
               ? (uint64_t)(watched->delay_ns - before.delay_ns)
               : 0;
}

void delays_record(struct thread *sampler) {
    static struct watched caller, helper;
    static uint64_t last_ticks;
    const struct thread *calling = LOAD(latest_caller.thread), *helping = LOAD(latest_caller.helper);
    uint64_t ns = growth_of(&caller, calling) + growth_of(&helper, helping == calling ? NULL : helping);
    uint64_t since_ticks = last_ticks;
    last_ticks = clock_ticks();
    if (ns >= LEAST_NS && !trace_header->paused && thread_make_room(sampler, (size_t)2 * VARINT_MAX))
        lane_event(sampler->lane, EVENT_DELAY, (uint64_t[]){ns, last_ticks - since_ticks}, 2, (struct span){0});
}
