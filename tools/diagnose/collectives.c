#include "tools/diagnose/collectives.h"
#include "tools/diagnose/parting.h"
#include "tools/libraries/nccl/nccl.h"
#include "tools/state/remainder.h"

#include <stdio.h>

enum {
    MAX_LOGS_OF_A_PROCESS = 64,
    MAX_LOGS = 8192,
};

static struct member_log *add_log(struct collectives *collectives, const struct process *process, uint64_t handle,
                                  int64_t rank, int64_t size) {
    if (collectives->logs.count == MAX_LOGS_OF_A_PROCESS)
        return NULL;
    struct member_log *log = allocate(sizeof *log);
    *log = (struct member_log){.process = process, .group = (uint64_t)size << 20, .rank = rank, .size = size};
    for (size_t i = 0; i < collectives->logs.count; i++)
        log->group += collectives->logs.items[i]->size == size;
    log->has_gap = process_may_lack(process, CALLS_COLLECTIVES);
    *VECTOR_PUSH(collectives->logs) = log;
    map_put(&collectives->by_handle, handle, log);
    return log;
}

static void add_split(struct collectives *collectives, const struct process *process,
                      const struct arguments *arguments) {
    struct member_log *parent = map_get(&collectives->by_handle, (uint64_t)argument_integer(arguments, "comm", 0));
    uint64_t handle = (uint64_t)argument_integer(arguments, "newcomm", 0), place = parent ? ++parent->children : 0;
    struct member_log *log = parent && handle ? add_log(collectives, process, handle, parent->rank, -1) : NULL;
    if (log)
        log->group = (parent->group * 1000003 + place) * 1000003 + (uint64_t)argument_integer(arguments, "color", 0);
}

static bool is_collective(const struct function *function) {
    return function->traits & TRAIT_COLLECTIVE && !(function->traits & TRAIT_POINT_TO_POINT);
}

static bool is_of_collective(const struct kind *kind, const void *unused) {
    (void)unused;
    return is_collective(kind->function) && !kind_is(kind, KIND_NESTED);
}

/* The size cap keeps only totals. So the collectives before the end of the dropped period have no known number. */
static void count_dropped(struct member_log *log) {
    struct dropped_calls dropped = remainder_count(log->process, is_of_collective, NULL);
    log->counted_dropped = true;
    log->has_gap |= dropped.errors != 0;
    if (dropped.calls)
        log->known_from = log->count += dropped.calls & UINT32_MAX;
}

static void add_collective(struct collectives *collectives, const struct model *model,
                           const struct arguments *arguments) {
    const struct process *process = model->process;
    uint64_t handle = (uint64_t)argument_integer(arguments, "comm", 0);
    struct member_log *log = map_get(&collectives->by_handle, handle);
    if (!log && !(log = add_log(collectives, process, handle, process->rank, -1)))
        return;
    if (!log->counted_dropped && arguments->call->start_ns >= model->dropped.period.end_ns)
        count_dropped(log);
    while (log->history.count <= log->count % COLLECTIVE_HISTORY)
        (void)VECTOR_PUSH(log->history);
    struct collective *collective = &log->history.items[log->count++ % COLLECTIVE_HISTORY];
    snprintf(collective->function, sizeof collective->function, "%s", nccl_collective_name(arguments->call->function));
    collective->stack = call_stack(arguments->call);
    collective->lines = stack_own_lines(collective->stack);
    map_put(&log->lines, collective->lines, log);
    collective->count = argument_integer(arguments, "count|sendcount|recvcount", -1);
    collective->type = (int16_t)argument_integer(arguments, "datatype", -1);
    collective->operation = (int16_t)argument_integer(arguments, "op", -1);
    collective->root = (int16_t)argument_integer(arguments, "root", -1);
}

void collectives_add_call(struct collectives *collectives, const struct inquiry *inquiry, const struct call *call) {
    bool creates = call->function->signature->role == ROLE_CREATE && !(call_traits(call) & TRAIT_MEMORY);
    if (call->failed || call->depth || call->resumed || !(creates || is_collective(call->function)))
        return;
    struct arguments arguments;
    arguments_decode(&arguments, call);
    if (!creates)
        add_collective(collectives, inquiry->pass->model, &arguments);
    else if (argument_find(&arguments, "color") >= 0)
        add_split(collectives, inquiry->process, &arguments);
    else if (argument_find(&arguments, "nranks") >= 0)
        add_log(collectives, inquiry->process, (uint64_t)argument_integer(&arguments, "comm|newcomm", 0),
                argument_integer(&arguments, "rank|myrank", -1), argument_integer(&arguments, "nranks", -1));
}

static bool makes_communicator(const struct kind *kind, const void *unused) {
    const struct signature *signature = kind->function->signature;
    (void)unused;
    return signature->role == ROLE_CREATE &&
           span_is(parameter_base_type(&signature->parameters[signature->subject]), "ncclComm_t");
}

void collectives_finish(struct collectives *collectives, const struct process *process) {
    uint64_t unseen = remainder_count(process, makes_communicator, NULL).calls;
    bool dropped_any = unseen || remainder_count(process, is_of_collective, NULL).calls;
    collectives->lacks_members = unseen;
    for (size_t i = 0; i < collectives->logs.count; i++) {
        struct member_log *log = collectives->logs.items[i];
        if (!log->counted_dropped)
            count_dropped(log);
        /* Totals fit a communicator only if there is just one. A log without a size may be the unseen one's. */
        log->has_gap |= dropped_any && (collectives->logs.count > 1 || unseen > (log->size < 0));
    }
}

void collectives_move(struct collectives *run, struct collectives *process) {
    run->lacks_members |= process->lacks_members;
    for (; process->logs.count && run->logs.count < MAX_LOGS; process->logs.count--)
        *VECTOR_PUSH(run->logs) = process->logs.items[process->logs.count - 1];
    collectives_free(process);
}

void collectives_free(struct collectives *collectives) {
    for (size_t i = 0; i < collectives->logs.count; i++) {
        free(collectives->logs.items[i]->history.items);
        map_free(&collectives->logs.items[i]->lines, NULL);
        free(collectives->logs.items[i]);
    }
    free(collectives->logs.items);
    map_free(&collectives->by_handle, NULL);
    map_free(&collectives->whereabouts, free);
}
