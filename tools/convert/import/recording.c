#include "tools/convert/import/recording.h"

#include "tools/base/text.h"
#include "tools/trace/limits.h"

enum {
    LONGEST_TEXT = 32 << 10,
    LONGEST_INPUT = 1 << 10,
    TEXT_OVERHEAD = 64,
};

/* Sums and differences of such times cannot overflow. */
static const int64_t latest_ns = (int64_t)1 << 62, longest_ns = (int64_t)1 << 54;

void recording_refuse(struct recording *recording, const char *format, ...) {
    struct text text = {0};
    va_list arguments;
    if (recording->problem)
        return;
    va_start(arguments, format);
    text_format_list(&text, format, arguments);
    va_end(arguments);
    recording->problem = text_take(&text);
}

text_id recording_keep(struct recording *recording, struct span text) {
    if (!text.length)
        return 0;
    text.length = text.length < LONGEST_TEXT ? text.length : LONGEST_TEXT;
    uint64_t key = map_key(text);
    uintptr_t id = (uintptr_t)map_get(&recording->text_ids, key);
    if (id)
        return (text_id)id;
    if ((recording->text_bytes += text.length + TEXT_OVERHEAD) > LIMIT_RECORDED_TEXT) {
        recording_refuse(recording, "has more than %d MiB of different names: record fewer steps",
                         LIMIT_RECORDED_TEXT >> 20);
        return 0;
    }
    *VECTOR_PUSH(recording->texts) = memcpy(allocate(text.length + 1), text.text, text.length);
    map_put(&recording->text_ids, key, (void *)(uintptr_t)recording->texts.count);
    return (text_id)recording->texts.count;
}

struct recorded_process *recording_process(struct recording *recording, uint32_t pid) {
    for (size_t i = recording->processes.count; i-- > 0;)
        if (recording->processes.items[i]->pid == pid)
            return recording->processes.items[i];
    if (recording->processes.count == LIMIT_RECORDED_PROCESSES) {
        recording_refuse(recording, "has more than %d processes", LIMIT_RECORDED_PROCESSES);
        return NULL;
    }
    struct recorded_process *process = *VECTOR_PUSH(recording->processes) = allocate(sizeof *process);
    process->pid = pid;
    return process;
}

static bool admits(struct recording *recording, const struct recorded_process *process, int64_t start_ns,
                   int64_t end_ns) {
    if (++recording->records > LIMIT_RECORDS)
        recording_refuse(recording, "has more than %d events: record fewer steps", LIMIT_RECORDS);
    bool is_sane = start_ns > -longest_ns && end_ns < latest_ns && start_ns <= end_ns && end_ns - start_ns < longest_ns;
    recording->skipped += !is_sane;
    return is_sane && process && !recording->problem;
}

static uint16_t thread_of(struct recording *recording, struct recorded_process *process, uint32_t tid) {
    uintptr_t known = (uintptr_t)map_get(&process->threads, tid);
    if (known)
        return (uint16_t)(known - 1);
    if (process->tids.count == LIMIT_RECORDED_THREADS) {
        recording_refuse(recording, "has more than %d threads in a process", LIMIT_RECORDED_THREADS);
        return 0;
    }
    *VECTOR_PUSH(process->tids) = tid;
    map_put(&process->threads, tid, (void *)(uintptr_t)process->tids.count);
    return (uint16_t)(process->tids.count - 1);
}

void recording_add_scope(struct recording *recording, struct recorded_process *process, uint32_t tid,
                         struct recorded_scope scope) {
    if (!admits(recording, process, scope.start_ns, scope.end_ns))
        return;
    scope.thread = thread_of(recording, process, tid);
    scope.order = (uint32_t)process->scopes.count;
    *VECTOR_PUSH(process->scopes) = scope;
}

void recording_add_call(struct recording *recording, struct recorded_process *process, uint32_t tid,
                        struct recorded_call call) {
    if (!admits(recording, process, call.start_ns, call.end_ns))
        return;
    call.thread = thread_of(recording, process, tid);
    *VECTOR_PUSH(process->calls) = call;
}

void recording_add_work(struct recording *recording, struct recorded_process *process, struct recorded_work work) {
    /* CUPTI gives zeros for work that it could not time. */
    if (admits(recording, process, work.start_ns, work.end_ns ? work.end_ns : INT64_MIN))
        *VECTOR_PUSH(process->work) = work;
}

text_id recording_inputs(struct recording *recording, const struct span inputs[INPUTS]) {
    char joined[INPUTS * (LONGEST_INPUT + 1)], *at = joined;
    for (enum input input = 0; input < INPUTS; input++) {
        size_t length = inputs[input].length < LONGEST_INPUT ? inputs[input].length : LONGEST_INPUT;
        at = length ? mempcpy(at, inputs[input].text, length) : at;
        *at++ = '\n';
    }
    return at - joined > INPUTS ? recording_keep(recording, (struct span){joined, (size_t)(at - joined)}) : 0;
}

void recording_split_inputs(const struct recording *recording, text_id joined, struct span inputs[INPUTS]) {
    struct span rest = span_of(recording_text(recording, joined));
    for (enum input input = 0; input < INPUTS; input++)
        inputs[input] = span_cut(&rest, '\n');
}

static bool span_has(struct span span, const char *part) {
    return span.length && memmem(span.text, span.length, part, strlen(part));
}

enum scope_sort scope_sort_by_name(struct span name) {
    bool is_operator = span_has(name, "::") || span_has(name, "Backward") || span_is(name, "record_param_comms") ||
                       span_starts(name, RANGE_OF_COLLECTIVE);
    return is_operator ? SCOPE_OPERATOR : SCOPE_RANGE;
}

void recording_free(struct recording *recording) {
    for (size_t i = 0; i < recording->processes.count; i++) {
        struct recorded_process *process = recording->processes.items[i];
        free(process->tids.items);
        map_free(&process->threads, NULL);
        free(process->scopes.items);
        free(process->calls.items);
        free(process->work.items);
        free(process);
    }
    for (size_t i = 0; i < recording->texts.count; i++)
        free(recording->texts.items[i]);
    free(recording->processes.items);
    free(recording->texts.items);
    free(recording->devices.items);
    free(recording->problem);
    map_free(&recording->text_ids, NULL);
}
