#include "shim/process/host_memory.h"

#include "shim/base/clock.h"
#include "shim/base/files.h"
#include "shim/base/pages.h"
#include "shim/store/file.h"

/* A killed process has only its last sample, so samples come sooner as the room runs out. */
static const uint64_t longest_interval_ns = 250 * NS_PER_MS, shortest_interval_ns = 10 * NS_PER_MS;
static const uint64_t fastest_growth_per_ns = 4;

static const struct cgroup_version {
    char root[24], limit[24], usage[24], events[24], cache[24];
} versions[] = {
    {"/sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "memory.oom_control", "total_cache "},
    {"/sys/fs/cgroup", "memory.max", "memory.current", "memory.events", "file "},
};

static const struct cgroup_version *version;
static const char *own_cgroup, *limiting_cgroup;
static int64_t kills_at_start;
static uint64_t next_sample_ns;

static int64_t number_in(const char *folder, const char *file, const char *key) {
    struct text path = text_open(PATH_CAPACITY);
    text_format(&path, "%s/%s", folder, file);
    int64_t number = file_number(path.bytes, key);
    text_close(&path);
    return number;
}

/* A container sees its own cgroup at the root, so a folder that is not there gives way to its parent. */
static void consider(const struct cgroup_version *candidate, struct span relative) {
    struct text folder = text_open(PATH_CAPACITY);
    text_format(&folder, "%s%.*s", candidate->root, SPAN_ARGUMENTS(relative));
    int64_t lowest = INT64_MAX;
    for (; folder.length >= strlen(candidate->root); text_truncate(&folder, path_folder(folder.bytes).length)) {
        if (!own_cgroup && number_in(folder.bytes, candidate->usage, "") >= 0) {
            version = candidate;
            own_cgroup = arena_intern(span_of(folder.bytes));
        }
        int64_t limit = number_in(folder.bytes, candidate->limit, "");
        if (limit > 0 && limit < lowest) {
            lowest = limit;
            limiting_cgroup = arena_intern(span_of(folder.bytes));
        }
    }
    text_close(&folder);
}

void host_memory_start(struct note *note) {
    struct text list = text_open(PATH_CAPACITY);
    own_cgroup = limiting_cgroup = NULL;
    file_read("/proc/self/cgroup", &list);
    for (struct span rest = span_of(list.bytes); rest.length && !own_cgroup;) {
        struct span line = span_cut(&rest, '\n');
        span_cut(&line, ':');
        struct span controllers = span_cut(&line, ':');
        if (span_is(controllers, "memory") || !controllers.length)
            consider(&versions[!controllers.length], line.length > 1 ? line : span_of(""));
    }
    text_close(&list);
    kills_at_start = own_cgroup ? number_in(own_cgroup, version->events, "oom_kill ") : -1;
    if (own_cgroup)
        note_text(note, FIELD(process, cgroup), own_cgroup);
    if (kills_at_start >= 0)
        note_number(note, FIELD(process, oom_kills), kills_at_start);
    next_sample_ns = 0;
    host_memory_sample(clock_monotonic_ns());
}

void host_memory_sample(uint64_t now_ns) {
    if (now_ns && (now_ns < LOAD(next_sample_ns) || now_ns < EXCHANGE(next_sample_ns, now_ns + longest_interval_ns)))
        return;
    int64_t limit = 1024 * file_number("/proc/meminfo", "MemTotal:");
    int64_t used = limit - 1024 * file_number("/proc/meminfo", "MemAvailable:");
    int64_t cgroup_limit = own_cgroup && limiting_cgroup ? number_in(limiting_cgroup, version->limit, "") : -1;
    if (cgroup_limit > 0 && cgroup_limit < limit) {
        /* The kernel drops cached files before it kills, but it cannot drop shared memory. */
        limit = cgroup_limit;
        used = number_in(limiting_cgroup, version->usage, "") -
               number_in(limiting_cgroup, "memory.stat", version->cache) +
               number_in(limiting_cgroup, "memory.stat", "shmem ");
    }
    if (limit > 0 && used > 0) {
        STORE(trace_header->host_memory_limit, (uint64_t)limit);
        STORE(trace_header->host_memory_used, (uint64_t)used);
        uint64_t until_full_ns = used < limit ? (uint64_t)(limit - used) / fastest_growth_per_ns : 0;
        if (until_full_ns < longest_interval_ns)
            STORE(next_sample_ns, now_ns + shortest_interval_ns + until_full_ns);
    }
    int64_t kills = kills_at_start >= 0 ? number_in(own_cgroup, version->events, "oom_kill ") : -1;
    if (kills > kills_at_start)
        STORE(trace_header->oom_kills, (uint64_t)(kills - kills_at_start));
}
