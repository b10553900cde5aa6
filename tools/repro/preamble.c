#include "tools/repro/preamble.h"

#include "common/version.h"
#include "tools/analysis/libraries.h"
#include "tools/base/pattern.h"
#include "tools/render/units.h"
#include "tools/views/process_view.h"

#include <inttypes.h>

/* In the order of linking. */
static const struct {
    enum family family;
    const char *header, *library;
} families[] = {
    {FAMILY_CUFFT, "cufftXt.h", "cufft"},
    {FAMILY_CURAND, "curand.h", "curand"},
    {FAMILY_CUSOLVER, "cusolverDn.h", "cusolver"},
    {FAMILY_CUSPARSE, "cusparse.h", "cusparse"},
    {FAMILY_CUDNN, "cudnn.h", "cudnn"},
    {FAMILY_CUBLAS, "cublas_v2.h", "cublas"},
    {FAMILY_CUBLASLT, "cublasLt.h", "cublasLt"},
    {FAMILY_RUNTIME, "cuda_runtime_api.h", "cudart"},
    {FAMILY_DRIVER, "cuda.h", "cuda"},
};

static const struct {
    enum helper helper;
    const char *source;
} helpers[] = {
    {HELPER_CHECK, "#define CHECK(...) check((int)(__VA_ARGS__), #__VA_ARGS__, __LINE__)\n"
                   "\n"
                   "static void check(int status, const char *call, int line) {\n"
                   "    if (status != 0) {\n"
                   "        fprintf(stderr, \"line %d: status %d from %s\\n\", line, status, call);\n"
                   "        exit(2);\n"
                   "    }\n"
                   "}\n"},
    {HELPER_HOST_MEMORY, "static void *host_memory(size_t bytes) {\n"
                         "    void *memory = calloc(bytes ? bytes : 1, 1);\n"
                         "    if (!memory) {\n"
                         "        perror(\"calloc\");\n"
                         "        exit(2);\n"
                         "    }\n"
                         "    return memory;\n"
                         "}\n"},
    {HELPER_DEVICE_MEMORY, "static void *device_memory(size_t bytes) {\n"
                           "    void *memory;\n"
                           "    CHECK(cudaMalloc(&memory, bytes ? bytes : 1));\n"
                           "    CHECK(cudaMemset(memory, 0, bytes));\n"
                           "    CHECK(cudaDeviceSynchronize());\n"
                           "    return memory;\n"
                           "}\n"},
    {HELPER_PINNED_MEMORY, "static void *pinned_memory(size_t bytes) {\n"
                           "    void *memory;\n"
                           "    CHECK(cudaMallocHost(&memory, bytes ? bytes : 1));\n"
                           "    return memset(memory, 0, bytes);\n"
                           "}\n"},
    {HELPER_ANY_MEMORY, "/* The traced program had no device memory, so this runs without a device too. */\n"
                        "static void *any_memory(size_t bytes) {\n"
                        "    void *memory;\n"
                        "    if (cudaMalloc(&memory, bytes ? bytes : 1) != cudaSuccess)\n"
                        "        return host_memory(bytes);\n"
                        "    cudaMemset(memory, 0, bytes);\n"
                        "    return memory;\n"
                        "}\n"},
    {HELPER_CLOCK, "static double now(void) {\n"
                   "    struct timespec time;\n"
                   "    timespec_get(&time, TIME_UTC);\n"
                   "    return (double)(time.tv_sec % 1000000) + (double)time.tv_nsec / 1e9;\n"
                   "}\n"},
};

__attribute__((format(printf, 3, 4))) static void comment(struct text *source, const char *lead, const char *format,
                                                          ...) {
    struct text words = {0}, line = {0};
    va_list arguments;
    va_start(arguments, format);
    text_format_list(&words, format, arguments);
    va_end(arguments);
    text_format(&line, " * %s", lead);
    c_add_comment_text(&line, text_span(&words));
    c_add_wrapped(source, text_span(&line), " ", *lead ? " *     " : " * ");
    text_free(&words);
    text_free(&line);
}

static void add_story(struct text *source, const struct process *process, const struct call *call) {
    struct text command = {0}, fate = {0};
    const struct note *crash = process->catalog.crash;
    struct span status = value_name(call_result(call));
    process_add_command(&command, process);
    if (call->outcome == CALL_IN_FLIGHT && crash && crash->tid == call->tid)
        text_format(&fate, "died in it of %s", unit_signal((int)note_number(crash, FIELD(crash, signal), 0)).text);
    else if (call->outcome != CALL_RETURNED)
        text_add(&fate, "did not see it return");
    else if (call->failed)
        text_format(&fate, "got status %d %.*s", (int32_t)call->result, SPAN(status));
    else
        text_format(&fate, "spent %s of host time in it", unit_duration(call_duration(call)).text);
    comment(source, "", "Calls %s as `%s` did.", call->function->name, text_string(&command));
    comment(source, "", "That program %s. gputrace " GPUTRACE_VERSION " wrote this from call %" PRIu64 " of its trace.",
            text_string(&fate), call->id);
    text_free(&command);
    text_free(&fate);
}

static void add_build_command(struct text *source, const struct program *program) {
    text_add(source, " *\n * Build and run, with CUDA_HOME set to where the headers and libraries are:\n"
                     " *   cc repro.c -o repro -I$CUDA_HOME/include -L$CUDA_HOME/lib64 -L$CUDA_HOME/lib");
    for (size_t i = 0; i < COUNT_OF(families); i++)
        if (program->families & 1U << families[i].family)
            text_format(source, " -l%s", families[i].library);
    text_add(source, "\n *   LD_LIBRARY_PATH=$CUDA_HOME/lib64:$CUDA_HOME/lib ./repro\n");
}

/* Of two copies of a library, the one that was called is the one that counts. */
static bool is_idle_copy(const struct catalog *catalog, const struct library *library) {
    bool other_was_called = false;
    for (size_t i = 0; i < catalog->functions.count && library->path; i++) {
        const struct note *called = catalog->functions.items[i]->library;
        if (strcmp(or_unknown(note_text(called, FIELD(library, path))), library->path) == 0)
            return false;
        other_was_called |= strcmp(or_unknown(note_text(called, FIELD(library, name))), library->name) == 0;
    }
    return other_was_called;
}

static void add_versions(struct text *source, const struct process *process, const struct call *call) {
    struct libraries libraries = {0};
    const struct note *device;
    int64_t driver = note_number(catalog_last(&process->catalog, NOTE(driver)), FIELD(driver, version), -1);
    text_add(source, " *\n * Traced with:\n");
    libraries_add_process(&libraries, process);
    for (size_t i = 0; i < libraries.all.count; i++) {
        const struct library *library = libraries.all.items[i];
        if (!library->failed && !is_idle_copy(&process->catalog, library) &&
            name_matches(library->name, "lib@(cuda|cudart|cudnn|cublas|cublasLt|cufft|curand|cusolver|cusparse).so*"))
            comment(source, "  ", "%s, version %s", library->name, or_unknown(library_version(library)));
    }
    libraries_free(&libraries);
    if (driver >= 0)
        comment(source, "  ", "a driver for CUDA %s", unit_cuda_version(driver).text);
    for (size_t at = 0; (device = catalog_next(&process->catalog, NOTE(device), &at));)
        if (call->device < 0 || note_number(device, FIELD(device, index), -1) == call->device)
            comment(source, "  ", "device %s: %s, compute capability %s.%s",
                    or_unknown(note_digits(device, FIELD(device, index))),
                    or_unknown(note_text(device, FIELD(device, name))),
                    or_unknown(note_digits(device, FIELD(device, major))),
                    or_unknown(note_digits(device, FIELD(device, minor))));
}

static void add_headers(struct text *source, const struct program *program) {
    if (program->has_per_thread_stream)
        text_add(source, "#define CUDA_API_PER_THREAD_DEFAULT_STREAM\n");
    for (size_t i = 0; i < COUNT_OF(families); i++)
        if (program->families & 1U << families[i].family)
            text_format(source, "#include <%s>\n", families[i].header);
    if (program->more_header)
        text_format(source, "#include <%s>\n", program->more_header);
    text_add(source, "#include <stdint.h>\n#include <stdio.h>\n#include <stdlib.h>\n");
    if (program->helpers & HELPER_PINNED_MEMORY)
        text_add(source, "#include <string.h>\n");
    if (program->helpers & HELPER_CLOCK)
        text_add(source, "#include <time.h>\n");
    text_add(source, "\n#pragma GCC diagnostic ignored \"-Wdeprecated-declarations\"\n");
    text_add_span(source, text_span(&program->prototypes));
}

void preamble_add(struct text *source, const struct program *program, const struct process *process,
                  const struct call *call) {
    text_add(source, "/*\n");
    add_story(source, process, call);
    add_build_command(source, program);
    add_versions(source, process, call);
    text_add(source, " *\n * Bear in mind:\n");
    comment(source, "  - ",
            "Tensor contents are not captured. Buffers hold zeros, so a fault that depends on data will not recur.");
    for (size_t i = 0; i < program->notes.count; i++)
        comment(source, "  - ", "%s", program->notes.items[i]);
    text_add(source, " */\n");
    add_headers(source, program);
    for (size_t i = 0; i < COUNT_OF(helpers); i++)
        if (program->helpers & helpers[i].helper)
            text_format(source, "\n%s", helpers[i].source);
}
