#include "tools/crash/facts.h"

#include "tools/trace/limits.h"

enum {
    MOST_PYTHON_FRAMES = 1024
};

struct crash *crash_new(const struct process *process, enum crash_kind kind) {
    struct crash *crash = allocate(sizeof *crash);
    const struct note *note;
    crash->kind = kind;
    crash->process = process;
    crash->time_ns = process->end_ns;
    if (kind != CRASH_CALL && process->state == PROCESS_SIGNALLED)
        crash->signal = process->file.header.ending_code;
    crash->driver_version = note_number(catalog_last(&process->catalog, NOTE(driver)), FIELD(driver, version), -1);
    libraries_add_process(&crash->libraries, process);
    for (size_t at = 0;
         crash->devices.count < LIMIT_DEVICES && (note = catalog_next(&process->catalog, NOTE(device), &at));)
        *VECTOR_PUSH(crash->devices) = note_copy(note);
    return crash;
}

static void add_python_frame(struct crash *crash, const char *field) {
    struct span rest = span_of(field), line = span_cut(&rest, '\t'), function = span_cut(&rest, '\t');
    int number = (int)span_number(line);
    *VECTOR_PUSH(crash->python) = (struct python_frame){
        string_copy(rest.text), string_format("%.*s", (int)function.length, function.text), number > 0 ? number : 0};
}

void crash_add_note(struct crash *crash, struct symbols *symbols, const struct note *note) {
    if (!note)
        return;
    crash->note = note_copy(note);
    crash->signal = (int)note_number(note, FIELD(crash, signal), crash->signal);
    crash->tid = note->tid;
    crash->time_ns = process_time(crash->process, note->ticks);
    backtrace_read(&crash->backtrace, symbols, crash->process, note);
    for (const char *field = NULL;
         crash->python.count < MOST_PYTHON_FRAMES && (field = note_next(note, FIELD(crash, python), field));)
        add_python_frame(crash, field);
    const char *whose = note_text(note, FIELD(crash, python_thread));
    crash->python_is_of_main_thread = whose && strcmp(whose, "main") == 0;
}

const struct python_frame *crash_script_frame(const struct crash *crash) {
    for (size_t i = 0; i < crash->python.count; i++) {
        const char *file = crash->python.items[i].file;
        if (!strstr(file, "-packages/") && !strstr(file, "/lib/python") && !strstr(file, "/lib64/python") &&
            !span_starts(span_of(file), "<frozen "))
            return &crash->python.items[i];
    }
    return NULL;
}

void crash_free(struct crash *crash) {
    for (size_t i = 0; i < crash->python.count; i++) {
        free(crash->python.items[i].file);
        free(crash->python.items[i].function);
    }
    for (size_t i = 0; i < crash->devices.count; i++)
        free(crash->devices.items[i]);
    free(crash->python.items);
    free(crash->devices.items);
    kept_calls_free(&crash->in_flight);
    kept_calls_free(&crash->others);
    kept_calls_free(&crash->recent);
    backtrace_free(&crash->backtrace);
    libraries_free(&crash->libraries);
    free(crash->range);
    free(crash->note);
    free(crash);
}
