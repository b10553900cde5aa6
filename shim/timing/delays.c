#include "shim/timing/delays.h"

#include "shim/base/clock.h"
#include "shim/base/files.h"
#include "shim/stacks/site.h"
#include "shim/store/file.h"

#include <fcntl.h>

enum {
    LEAST_NS = 300000
};

struct watched {
    uint32_t tid;
    int schedstat; /* kept open in the sampler's own table, since opening costs several times as much as reading */
    int64_t delay_ns;
};

static void watch(struct watched *watched, uint32_t tid) {
    char name[48];
    struct text path = text_in(name, sizeof name);
    text_format(&path, "/proc/self/task/%u/schedstat", tid);
    file_close(watched->schedstat);
    *watched = (struct watched){tid, tid ? file_open(name, O_RDONLY) : -1, -1};
}

/* The file's second number, or -1 if the thread has ended or the kernel keeps none. */
static int64_t delay_of(const struct watched *watched) {
    char line[80];
    struct text content = text_in(line, sizeof line);
    if (watched->schedstat < 0 || !file_read_again(watched->schedstat, &content))
        return -1;
    struct span rest = {content.bytes, content.length};
    span_cut(&rest, ' ');
    return rest.length ? span_number(rest) : -1;
}

static uint64_t growth_of(struct watched *watched, const struct thread *thread) {
    const struct lane *lane = thread ? LOAD(thread->lane) : NULL;
    uint32_t tid = lane ? LOAD(lane->tid) : 0;
    if (tid != watched->tid || watched->schedstat < 0)
        watch(watched, tid);
    int64_t before_ns = watched->delay_ns;
    watched->delay_ns = delay_of(watched);
    return before_ns >= 0 && watched->delay_ns > before_ns ? (uint64_t)(watched->delay_ns - before_ns) : 0;
}

void delays_record(struct thread *sampler) {
    static struct watched caller = {.schedstat = -1}, helper = {.schedstat = -1};
    static uint64_t last_ticks;
    const struct thread *calling = LOAD(latest_caller.thread), *helping = LOAD(latest_caller.helper);
    uint64_t ns = growth_of(&caller, calling) + growth_of(&helper, helping == calling ? NULL : helping);
    uint64_t since_ticks = last_ticks;
    last_ticks = clock_ticks();
    if (ns >= LEAST_NS && !trace_header->paused && thread_make_room(sampler, (size_t)2 * VARINT_MAX))
        lane_event(sampler->lane, EVENT_DELAY, (uint64_t[]){ns, last_ticks - since_ticks}, 2, (struct span){0});
}
