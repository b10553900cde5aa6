#include "tools/repro/chosen_call.h"

#include "tools/libraries/cublas/cublas.h"
#include "tools/libraries/suspects.h"
#include "tools/repro/replay.h"
#include "tools/state/stand_ins.h"
#include "tools/symbols/backtrace.h"

#include <strings.h>

enum {
    TIMED_RUNS = 100
};

static void refuse_what_is_not_recorded(struct program *program, const struct call *call) {
    const struct signature *signature = call->function->signature;
    if (signature->traits & (TRAIT_LAUNCH | TRAIT_GRAPH_LAUNCH))
        program_refuse(program, "the trace holds neither a kernel's code nor its arguments");
    if (signature->traits & TRAIT_WAIT)
        program_refuse(program, "it only waits, so its time and its errors are those of earlier work; "
                                "GPUTRACE_SYNC=1 pins an error on the call that caused it");
    if (signature->traits & TRAIT_ECHOES)
        program_refuse(program, "it only reports the error of an earlier call");
    if (cublas_has_hidden_handle(call->function))
        program_refuse(program, "only cuBLAS's functions that take a cublasHandle_t are supported");
}

static void note_circumstances(struct program *program, const struct call *call) {
    const struct process *process = program->objects->process;
    if (process_may_lack_between(process, CALLS_SETTINGS, INT64_MIN, call->start_ns))
        program_note(program, "The trace has gaps, so a descriptor may lack a setting.");
    if (note_number(backtrace_note_of_call(process, call), FIELD(failure, context), 0))
        program_note(program, "The context had already failed, so the cause is probably earlier work. "
                              "GPUTRACE_SYNC=1 finds it.");
    if (call->failed && call->function->signature->role == ROLE_CREATE && program->had_device_memory)
        program_note(program, "The traced program held other device memory, and this one holds none.");
    if (call->captured)
        program_note(program, "The traced call went into a stream capture. This one runs.");
    if (call->device > 0)
        program_note(program,
                     "This runs on the first device, and the traced call ran on device %d. "
                     "CUDA_VISIBLE_DEVICES chooses.",
                     call->device);
}

/* The runtime and the libraries do this by themselves. */
static void start_driver(struct program *program, const struct call *call) {
    const struct catalog *catalog = &program->objects->process->catalog;
    const struct note *started = catalog_last(catalog, NOTE(initialisation));
    if (call->function->signature->family != FAMILY_DRIVER || call_traits(call) & TRAIT_INITIALISES ||
        note_number(started, FIELD(initialisation, status), -1) != 0)
        return;
    program_check(program, "cuInit(0)");
    if (call->device >= 0) {
        const char *context = program_name(program, span_of("context"));
        program_line(program, "CUcontext %s;", context);
        program_check(program, "cuDevicePrimaryCtxRetain(&%s, 0)", context);
        program_check(program, "cuCtxSetCurrent(%s)", context);
    }
    program_paragraph(program);
}

/* An algorithm is opaque bytes that only the same cuBLASLt understands, so the library is asked about them first. */
static void check_lt_algorithm(struct replay *replay, bool has_suspects) {
    struct program *program = replay->program;
    const char **given = replay->expressions;
    const char *names[] = {"lightHandle", "computeDesc", "Adesc", "Bdesc", "Cdesc", "Ddesc", "algo"}, *list = "";
    int algorithm = argument_find(&replay->arguments, "algo");
    if (!cublas_is_lt_matmul(replay->arguments.call->function) || algorithm < 0 || given[algorithm][0] != '&')
        return;
    const char *name = program_name(program, span_of("algo"));
    program_line(program, "const cublasLtMatmulAlgo_t *%s = %s;", name, given[algorithm]);
    given[algorithm] = name;
    program_note(program,
                 "algo is valid only with the traced cuBLASLt. With another, pass NULL to let the library choose.");
    if (has_suspects || !call_succeeded(replay->arguments.call))
        return;
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        int index = argument_find(&replay->arguments, names[i]);
        list = program_string(program, "%s%s, ", list, index < 0 ? "NULL" : given[index]);
    }
    program_check(program, "cublasLtMatmulAlgoCheck(%s&(cublasLtMatmulHeuristicResult_t){.workspaceSize = 0})", list);
}

static bool is_named_like(const char *expression, struct span name) {
    return strlen(expression) == name.length && strncasecmp(expression, name.text, name.length) == 0;
}

/* One argument on each line, with its parameter's name and what is wrong with it. */
static void write_labelled(const struct replay *replay, const struct suspects *suspects, const char *start) {
    struct program *program = replay->program;
    int count = replay->arguments.signature->parameter_count;
    program_line(program, "%s%s(%s", start, replay->function, count ? "" : ");");
    for (size_t i = 0, next = 0; (int)i < count; i++) {
        struct span name = replay->arguments.signature->parameters[i].name;
        const char *expression = replay->expressions[i];
        const char *reason =
            next < suspects->count && suspects->items[next].parameter == (int)i ? suspects->items[next++].reason : NULL;
        struct text label = {0};
        if (reason || !is_named_like(expression + (*expression == '&'), name)) {
            text_add(&label, " /* ");
            c_add_comment_text(&label, span_of(program_string(program, "%.*s%s%s", SPAN(name), reason ? " " : "",
                                                              reason ? reason : "")));
            text_add(&label, " */");
        }
        program_line(program, "    %s%s%s", expression, (int)i + 1 < count ? "," : ");", text_string(&label));
        text_free(&label);
    }
}

static void wait_for_device(struct program *program, const struct call *call) {
    enum family family = call->function->signature->family == FAMILY_DRIVER ? FAMILY_DRIVER : FAMILY_RUNTIME;
    if (!(call_traits(call) & TRAITS_DEVICE_WORK))
        return;
    program->families |= 1U << family;
    program_check(program, family == FAMILY_DRIVER ? "cuCtxSynchronize()" : "cudaDeviceSynchronize()");
}

static void write_result(const struct replay *replay) {
    struct program *program = replay->program;
    program_line(program, "printf(\"%s returned %%d\\n\", status);", replay->function);
    program_line(program, "if (status != 0)");
    program_line(program, "    return 1;");
}

static void write_timing_loop(const struct replay *replay, const struct call *call) {
    struct program *program = replay->program;
    program_paragraph(program);
    program_line(program, "/* The call above was the warm-up. */");
    program_line(program, "const int runs = %d;", TIMED_RUNS);
    program_line(program, "double started = now();");
    program_line(program, "for (int i = 0; i < runs; i++)");
    program->helpers |= call_traits(call) & TRAIT_STATUS ? HELPER_CHECK : 0;
    program_line(program, call_traits(call) & TRAIT_STATUS ? "    CHECK(%s);" : "    %s;", replay_expression(replay));
    wait_for_device(program, call);
    program_line(program, "printf(\"%%.3f us per call over %%d calls\\n\", (now() - started) * 1e6 / runs, runs);");
}

static void write_call(struct program *program, const struct call *call, const struct call *recorded,
                       const struct stages *stages, bool timed) {
    const struct signature *signature = call->function->signature;
    bool has_status = signature->traits & TRAIT_STATUS;
    bool is_repeatable =
        signature->role != ROLE_CREATE && signature->role != ROLE_DESTROY && !(signature->traits & TRAIT_FINALISES);
    struct replay replay = {.program = program};
    struct suspects suspects;
    refuse_what_is_not_recorded(program, call);
    note_circumstances(program, call);
    start_driver(program, call);
    stages_write(stages, program, call);
    replay_prepare(&replay, call);
    if (program->refusal)
        return;
    suspects_find(&suspects, program->objects, recorded);
    check_lt_algorithm(&replay, suspects.count);
    program_paragraph(program);
    program->helpers |= timed ? HELPER_CLOCK : 0;
    if (timed && !is_repeatable)
        program_line(program, "double started = now();");
    write_labelled(&replay, &suspects, has_status ? "int status = " : "");
    if (timed && !is_repeatable)
        program_line(program, "printf(\"%%.3f us for the one call that can be made\\n\", (now() - started) * 1e6);");
    if (has_status)
        write_result(&replay);
    wait_for_device(program, call);
    if (timed && is_repeatable)
        write_timing_loop(&replay, call);
    program_line(program, "return 0;");
    suspects_free(&suspects);
}

void chosen_call_write(struct program *program, const struct call *call, const struct stages *stages, bool timed) {
    struct call whole = *call;
    uint8_t *own = stand_ins_give(&whole, &program->objects->stated->stand_ins);
    write_call(program, &whole, call, stages, timed);
    free(own);
}
