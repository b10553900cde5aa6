/*
 * The thread that calls and that of backward passes take turns. On one core, the one that wakes the other is often put
 * aside for it, and then counts as waiting all through the other's turn. So only time in which neither ran can be a
 * delay.
 */
#include "shim/timing/delays.h"

#include "shim/base/clock.h"
#include "shim/base/files.h"
#include "shim/stacks/site.h"
#include "shim/store/file.h"

#include <fcntl.h>

enum {
    LEAST_NS = 300000,
    LONGEST_TICK_NS = 10000000,
    RUNNING_PART = 8, /* of a period. With less, a long delay may still be under way */
};

struct times {
    int64_t running_ns, delay_ns;
};

struct watched {
    uint32_t tid;
    int schedstat;      /* kept open in the sampler's own table, since opening costs several times as much as reading */
    struct times times; /* negative until it has been read */
};

static void watch(struct watched *watched, uint32_t tid) {
    char name[48];
    struct text path = text_in(name, sizeof name);
    text_format(&path, "/proc/self/task/%u/schedstat", tid);
    file_close(watched->schedstat);
    *watched = (struct watched){tid, tid ? file_open(name, O_RDONLY) : -1, {-1, -1}};
}

/* The file's first two numbers, or -1 if the thread has ended or the kernel keeps none. */
static struct times times_of(const struct watched *watched) {
    char line[80];
    struct text content = text_in(line, sizeof line);
    if (watched->schedstat < 0 || !file_read_again(watched->schedstat, &content))
        return (struct times){-1, -1};
    struct span rest = {content.bytes, content.length}, first = span_cut(&rest, ' ');
    return (struct times){span_number(first), rest.length ? span_number(rest) : -1};
}

static struct times growth_of(struct watched *watched, const struct thread *thread) {
    const struct lane *lane = thread ? LOAD(thread->lane) : NULL;
    uint32_t tid = lane ? LOAD(lane->tid) : 0;
    if (tid != watched->tid || watched->schedstat < 0)
        watch(watched, tid);
    struct times before = watched->times, now = watched->times = times_of(watched);
    return before.delay_ns >= 0 && now.delay_ns >= before.delay_ns
               ? (struct times){now.running_ns - before.running_ns, now.delay_ns - before.delay_ns}
               : (struct times){0};
}

static int64_t clamp(int64_t value, int64_t least, int64_t most) {
    return value < least ? least : value < most ? value : most;
}

/* The kernel counts a delay when it ends, and running time up to a tick late. So what is left over is carried on. */
static int64_t true_delay(struct times growth, int64_t passed_ns) {
    static int64_t unused_ns;
    bool has_run = growth.running_ns > passed_ns / RUNNING_PART;
    unused_ns += passed_ns - growth.running_ns;
    int64_t delay_ns = clamp(unused_ns, 0, growth.delay_ns);
    unused_ns = clamp(unused_ns - delay_ns, -LONGEST_TICK_NS, has_run ? passed_ns : INT64_MAX);
    return delay_ns;
}

void delays_record(struct thread *sampler) {
    static struct watched caller = {.schedstat = -1}, helper = {.schedstat = -1};
    static struct clock_pair last;
    const struct thread *calling = LOAD(latest_caller.thread), *helping = LOAD(latest_caller.helper);
    struct times growth = growth_of(&caller, calling), more = growth_of(&helper, helping == calling ? NULL : helping);
    growth.delay_ns += more.delay_ns;
    if (LOAD(latest_caller.helper_takes_turns))
        growth.running_ns += more.running_ns;
    else if (more.running_ns > growth.running_ns)
        growth.running_ns = more.running_ns;
    struct clock_pair since = last;
    last = clock_read_pair();
    int64_t ns = since.ticks ? true_delay(growth, (int64_t)(last.monotonic_ns - since.monotonic_ns)) : 0;
    if (ns >= LEAST_NS && !trace_header->paused && thread_make_room(sampler, (size_t)2 * VARINT_MAX))
        lane_event(sampler->lane, EVENT_DELAY, (uint64_t[]){(uint64_t)ns, last.ticks - since.ticks}, 2,
                   (struct span){0});
}
