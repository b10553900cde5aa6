#include "tools/trace/copies.h"

#include "common/gpu_library.h"

static struct span identity_of(const struct process *process) {
    return process->identity ? (struct span){process->identity->fields, process->identity->size} : span_of("");
}

/* The header starts with the pid and three clocks, which never change. */
static int compare_origins(const void *left, const void *right) {
    const struct process *a = *(struct process *const *)left, *b = *(struct process *const *)right;
    int order = memcmp(&a->file.header, &b->file.header, offsetof(struct file_header, latest));
    order = order ? order : COMPARE(identity_of(a).length, identity_of(b).length);
    return order ? order : memcmp(identity_of(a).text, identity_of(b).text, identity_of(a).length);
}

static bool is_named_by_the_shim(const struct process *process) {
    char *pid = string_format("%u", process->pid);
    bool has_pid = strstr(path_base(process->file.path), pid);
    free(pid);
    return has_pid;
}

static bool is_better(const struct process *process, const struct process *than) {
    const struct trace_file *a = &process->file, *b = &than->file;
    const int orders[] = {
        COMPARE(trace_file_lock(a) == LOCK_HELD, trace_file_lock(b) == LOCK_HELD),
        COMPARE(a->header.ending != ENDING_UNKNOWN, b->header.ending != ENDING_UNKNOWN),
        COMPARE(a->header.latest.monotonic_ns, b->header.latest.monotonic_ns),
        COMPARE(b->packing.is_packed, a->packing.is_packed),
        COMPARE(a->size, b->size),
        COMPARE(is_named_by_the_shim(process), is_named_by_the_shim(than)),
        COMPARE(strlen(b->path), strlen(a->path)),
    };
    for (size_t i = 0; i < COUNT_OF(orders); i++)
        if (orders[i])
            return orders[i] > 0;
    return strcmp(a->path, b->path) < 0;
}

void processes_drop_copies(struct process_list *processes) {
    size_t kept = 0;
    VECTOR_SORT(*processes, compare_origins);
    for (size_t i = 0; i < processes->count; i++) {
        struct process *process = processes->items[i];
        if (!kept || compare_origins(&processes->items[kept - 1], &process) != 0) {
            processes->items[kept++] = process;
        } else if (is_better(process, processes->items[kept - 1])) {
            process_close(processes->items[kept - 1]);
            processes->items[kept - 1] = process;
        } else {
            process_close(process);
        }
    }
    processes->count = kept;
}
