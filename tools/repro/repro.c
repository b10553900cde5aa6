#include "tools/repro/repro.h"

#include "tools/analysis/window.h"
#include "tools/repro/chosen_call.h"
#include "tools/repro/preamble.h"
#include "tools/state/model.h"
#include "tools/trace/seek.h"

#include <inttypes.h>

/* Reads up to the start of the call, following allocations and stages. NULL if the process has no such call. */
static const struct call *find_call(struct model *model, struct memory *memory, struct stages *stages, uint64_t id,
                                    bool *had_memory) {
    for (const struct trace_event *event; (event = model_next(model));) {
        memory_pass_time(memory, event->time_ns);
        if (event->kind == TRACE_BEGIN && event->call->id == id && !event->call->is_uncounted)
            return event->call;
        if (event->kind == TRACE_BEGIN && memory_is_affected(memory, event->call))
            memory_begin_call(memory, event->call);
        if (event->kind == TRACE_END && memory_is_affected(memory, event->call))
            memory_end_call(memory, event->call);
        if (event->kind == TRACE_END)
            stages_add_call(stages, &model->objects, event->call);
        *had_memory |= memory->count > 0;
    }
    return NULL;
}

char *repro_write(struct text *source, const struct run *run, uint64_t call_id, bool timed) {
    struct process *process = run_process_of_call(run, call_id);
    if (!process)
        return string_format("this run has no call %" PRIu64 ": `gputrace calls` lists the ids", call_id);
    struct model *model = model_open(process);
    model->objects.stated->wants_stand_ins = true;
    struct devices devices;
    struct memory memory;
    devices_init(&devices, &process->catalog);
    struct lines lines = {0};
    memory_init(&memory, &devices, model, &lines);
    struct program program = {.objects = &model->objects, .memory = &memory};
    struct stages stages = {0};
    const struct call *call = find_call(model, &memory, &stages, call_id, &program.had_device_memory);
    char *problem = NULL;
    program.has_all_memory = call && memory_is_complete(&memory, call->start_ns);
    if (call)
        chosen_call_write(&program, call, &stages, timed);
    if (!call) {
        problem = string_format("this run has no call %" PRIu64 ": `gputrace calls` lists the ids", call_id);
    } else if (!window_admits_call(process->window, call)) {
        problem = string_format("call %" PRIu64 " is not in this part of the run", call_id);
    } else if (program.refusal) {
        problem = string_format("no faithful program can be made of call %" PRIu64 ", %s: %s", call_id,
                                call->function->name, program.refusal);
    } else {
        preamble_add(source, &program, process, call);
        text_format(source, "\nint main(void) {\n%s}\n", text_string(&program.body));
    }
    program_free(&program);
    stages_free(&stages);
    memory_finish(&memory);
    memory_free(&memory);
    lines_free(&lines);
    devices_free(&devices);
    model_close(model);
    return problem;
}

bool repro_is_possible(const struct run *run, uint64_t call_id) {
    struct text source = {0};
    char *problem = repro_write(&source, run, call_id, false);
    bool is_possible = !problem;
    text_free(&source);
    free(problem);
    return is_possible;
}
