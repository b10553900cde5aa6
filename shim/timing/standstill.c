#include "shim/timing/standstill.h"

#include "common/gpu_library.h"
#include "shim/base/clock.h"
#include "shim/base/files.h"
#include "shim/base/pages.h"
#include "shim/bind/module.h"
#include "shim/crash/dispositions.h"
#include "shim/process/tasks.h"
#include "shim/process/trace.h"
#include "shim/record/function.h"
#include "shim/stacks/native_site.h"
#include "shim/stacks/python_site.h"
#include "shim/stacks/python_threads.h"
#include "shim/store/file.h"
#include "shim/store/log.h"
#include "shim/store/table.h"

enum {
    MOST_THREADS = 32,
    MOST_CHILDREN = 64,
    SHORTEST_CHECK_MS = 400,
    LONGEST_CHECK_MS = 1000, /* beyond that the process was suspended, which does not count */
    FIRST_PATIENCE_MS = 1000,
    MOST_DOUBLINGS = 12,
    SHARE_OF_THE_PAUSE = 4, /* between two notes */
};

struct look {
    struct task threads[MOST_THREADS], children[MOST_CHILDREN];
    uint32_t sites[MOST_THREADS], child_site;
    unsigned thread_count;
    bool is_python;
    struct forked_stack forked;
};

static void find_python_threads(void *context) {
    struct look *look = context;
    struct python_thread threads[MOST_THREADS];
    const struct interpreter *python = interpreter_find();
    for (unsigned i = 0, count = python ? python_threads_list(python, threads, MOST_THREADS) : 0; i < count; i++)
        if ((look->sites[look->thread_count] = python_site_of(python, threads[i].state, true)))
            look->threads[look->thread_count++].id = threads[i].tid;
    look->is_python = look->thread_count;
}

static void find_native_sites(void *context) {
    struct look *look = context;
    for (unsigned i = 0; i < look->thread_count; i++)
        if (look->threads[i].program_counter)
            look->sites[i] = native_site_at(look->threads[i].stack_pointer, look->threads[i].program_counter);
}

static void find_child_site(void *context) {
    struct look *look = context;
    look->child_site = forked_stack_site(&look->forked);
}

/* A forked child has this process's libraries at the same addresses. */
static void add_task(struct note *note, const struct text_field *field, const struct task *task, uint32_t site,
                     bool is_forked) {
    const struct module *module = is_forked ? module_at((const void *)task->program_counter) : NULL;
    note_format(note, field, "%u\t%u\t%s\t%lu\t%d\t%s\t%s", task->id, site, task_wait_word(task->wait), task->cpu_ms,
                is_forked, module ? path_base(module->path) : "", task->name);
}

static void add_children(struct note *note, struct look *look) {
    unsigned count = tasks_list_descendants(look->children, MOST_CHILDREN);
    uint64_t resident_bytes = look->threads[0].resident_bytes;
    for (const struct task *child = look->children; child < look->children + count; child++) {
        bool is_forked = forked_stack_read(child->id, &look->forked);
        look->child_site = 0;
        dispositions_while_ours(find_child_site, look);
        add_task(note, FIELD(standstill, child), child, look->child_site, is_forked);
        resident_bytes += child->resident_bytes;
    }
    note_number(note, FIELD(standstill, moved), (int64_t)tasks_bytes_moved(look->children, count));
    note_number(note, FIELD(standstill, resident), (int64_t)resident_bytes);
}

/* Without descriptors of its own, this thread must leave /proc alone, and has only Python's stacks to give. */
static void write_note(struct look *look, uint64_t still_ms) {
    bool has_proc = file_has_own_descriptors();
    dispositions_while_ours(find_python_threads, look);
    for (unsigned i = 0; has_proc && i < look->thread_count; i++)
        task_read_thread(look->threads[i].id, &look->threads[i]);
    if (has_proc && !look->is_python) {
        look->thread_count = tasks_list_threads(look->threads, MOST_THREADS);
        dispositions_while_ours(find_native_sites, look);
    }
    if (!look->thread_count)
        return;
    struct note note = note_begin(NOTE(standstill));
    note_number(&note, FIELD(standstill, ns), (int64_t)(still_ms * NS_PER_MS));
    note_number(&note, FIELD(standstill, python), look->is_python);
    for (unsigned i = 0; i < look->thread_count; i++)
        add_task(&note, FIELD(standstill, thread), &look->threads[i], look->sites[i], false);
    if (has_proc)
        add_children(&note, look);
    trace_note(&note);
}

/* From the totals, so that no call pays for it. */
MAY_RACE static uint64_t count_work(void) {
    uint64_t calls = 0;
    const struct row_header *row;
    for (struct table_walk walk = {0}; (row = table_next(&walk));) {
        const struct kind_row *kind = (const struct kind_row *)row;
        const struct function *function =
            row->sort == ROW_CALL && row->size >= sizeof *kind ? function_by_id(kind->function_plus_one - 1ULL) : NULL;
        if (function && function->traits & TRAITS_DEVICE_WORK)
            calls += LOAD(kind->calls[0]) + LOAD(kind->calls[1]);
    }
    return calls;
}

/*
 * A week of training may pause for a few seconds in every minute, and its last pause must still find room. So each
 * hundredth of the room for notes that these take doubles the time that a pause must last to get one.
 */
void standstill_check(struct standstill *own) {
    uint64_t now_ms = clock_monotonic_ns() / NS_PER_MS, passed_ms = now_ms - own->checked_ms, work_before = own->work;
    if (passed_ms < SHORTEST_CHECK_MS)
        return;
    own->work = count_work();
    if (!own->checked_ms || own->work != work_before || trace_header->paused)
        own->still_ms = own->noted_ms = 0;
    else
        own->still_ms += passed_ms < LONGEST_CHECK_MS ? passed_ms : LONGEST_CHECK_MS;
    own->checked_ms = now_ms;
    uint64_t patience_ms = (uint64_t)FIRST_PATIENCE_MS
                           << (own->doublings < MOST_DOUBLINGS ? own->doublings : MOST_DOUBLINGS);
    if (own->still_ms - own->noted_ms < patience_ms ||
        own->still_ms - own->noted_ms < own->noted_ms / SHARE_OF_THE_PAUSE)
        return;
    own->noted_ms = own->still_ms;
    unsigned percent = log_notes_percent();
    struct look *look = pages_map(sizeof *look);
    if (look)
        write_note(look, own->still_ms);
    pages_unmap(look, sizeof *look);
    own->doublings += log_notes_percent() > percent;
}
