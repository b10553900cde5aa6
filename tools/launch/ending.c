#include "tools/launch/ending.h"

#include "tools/base/message.h"
#include "tools/trace/liveness.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>

#define PATCH(file, field, value) \
    trace_file_patch(file, offsetof(struct file_header, field), &(value), sizeof(file)->header.field)

/* Version 2 of cgroups has the count in the first file, and version 1 in the second. */
static int64_t read_oom_kills(const char *cgroup) {
    static const char *const names[] = {"memory.events", "memory.oom_control"};
    int64_t kills = -1;
    for (size_t i = 0; cgroup && kills < 0 && i < COUNT_OF(names); i++) {
        char *path = string_format("%s/%s", cgroup, names[i]), line[128];
        FILE *file = fopen(path, "re");
        while (file && fgets(line, sizeof line, file)) {
            struct span value = span_of(line);
            if (span_is(span_cut(&value, ' '), "oom_kill"))
                kills = span_number(value);
        }
        if (file)
            fclose(file);
        free(path);
    }
    return kills;
}

static void stamp_oom_kills(struct process *process) {
    int64_t before = note_number(process->identity, FIELD(process, oom_kills), -1);
    int64_t now = read_oom_kills(note_text(process->identity, FIELD(process, cgroup)));
    if (before >= 0 && now > before) {
        uint64_t kills = (uint64_t)(now - before);
        PATCH(&process->file, oom_kills, kills);
    }
}

static bool may_have_run_out_of_memory(const struct process *process) {
    const struct file_header *header = &process->file.header;
    enum process_state state = process_find_state(process);
    return state == PROCESS_VANISHED ||
           (state == PROCESS_SIGNALLED && header->ending_code == SIGKILL && !header->ended_by_parent);
}

static bool stamp_status(struct trace_file *file, const struct child_result *child) {
    uint32_t ending = WIFSIGNALED(child->status) ? ENDING_SIGNAL : ENDING_EXIT;
    int32_t code = WIFSIGNALED(child->status) ? WTERMSIG(child->status) : WEXITSTATUS(child->status);
    /* A job that is killed while it is suspended has not been waiting all that time. */
    bool stood_still =
        file->header.ending == ENDING_UNKNOWN && heartbeat_had_stopped(&file->header, child->end_monotonic_ns);
    return PATCH(file, ending_code, code) &&
           (stood_still || PATCH(file, ending_monotonic_ns, child->end_monotonic_ns)) && PATCH(file, ending, ending);
}

void ending_stamp(const struct run *run, const struct child_result *child) {
    struct process *last = NULL;
    for (size_t i = 0; i < run->processes.count; i++) {
        struct process *process = run->processes.items[i];
        if (may_have_run_out_of_memory(process))
            stamp_oom_kills(process);
        if (process->pid == (uint32_t)child->pid)
            last = process;
    }
    /* A gputrace that is itself traced counts as the parent, but it only passes on what others send. */
    uint32_t no = 0;
    if (last && last->file.header.ended_by_parent)
        PATCH(&last->file, ended_by_parent, no);
    bool died_while_exiting = last && last->file.header.ending == ENDING_EXIT && WIFSIGNALED(child->status);
    if (last && (last->file.header.ending == ENDING_UNKNOWN || died_while_exiting) && !stamp_status(&last->file, child))
        warn("cannot record the ending in %s: %s", last->file.path, strerror(errno));
}
