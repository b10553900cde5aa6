#include "tools/diagnose/looks.h"

static int64_t bounded(int64_t number) {
    return number < 0 ? 0 : time_clamp(number);
}

static void add_tasks(struct look *look, const struct process *process, const struct note *note, bool are_children) {
    const struct text_field *field = are_children ? FIELD(standstill, child) : FIELD(standstill, thread);
    for (const char *text = NULL; look->count < MAX_TASKS && (text = note_next(note, field, text));) {
        struct span rest = span_of(text), id = span_cut(&rest, '\t'), site = span_cut(&rest, '\t'),
                    wait = span_cut(&rest, '\t'), cpu = span_cut(&rest, '\t'), forked = span_cut(&rest, '\t'),
                    library = span_cut(&rest, '\t');
        struct task *task = &look->tasks[look->count++];
        *task = (struct task){.id = (uint32_t)span_number(id),
                              .stack = sites_stack(&process->catalog, (uint32_t)span_number(site)),
                              .cpu_ms = bounded(span_number(cpu)),
                              .is_child = are_children,
                              .is_forked = span_number(forked) != 0,
                              .library = library,
                              .name = rest};
        for (enum task_wait each = 0; each < TASK_WAIT_COUNT; each++)
            task->wait = span_is(wait, task_wait_word(each)) ? each : task->wait;
    }
}

void look_read(struct look *look, const struct process *process, const struct note *note) {
    look->time_ns = process_time(process, note->ticks);
    look->still_ns = bounded(note_number(note, FIELD(standstill, ns), 0));
    look->moved_bytes = bounded(note_number(note, FIELD(standstill, moved), 0));
    look->resident_bytes = bounded(note_number(note, FIELD(standstill, resident), 0));
    look->is_python = note_number(note, FIELD(standstill, python), 0) != 0;
    look->count = 0;
    add_tasks(look, process, note, false);
    add_tasks(look, process, note, true);
}

const struct task *look_find(const struct look *look, const struct task *same) {
    for (const struct task *task = look->tasks; task < look->tasks + look->count; task++)
        if (task->id == same->id && task->is_child == same->is_child)
            return task;
    return NULL;
}

const struct task *look_worker(const struct look *look, uint32_t tid) {
    const struct task *task = tid ? look_find(look, &(struct task){.id = tid}) : NULL;
    return task ? task : look->count && !look->tasks->is_child ? look->tasks : NULL;
}

uint64_t task_place(const struct task *task) {
    return task->stack ? (uintptr_t)task->stack->site : 1 + (uint64_t)task->wait;
}
