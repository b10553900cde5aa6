#include "tools/crash/crash_view.h"
#include "tools/render/units.h"
#include "tools/views/library_view.h"

static void call_write_kept(struct json *json, const char *key, const struct kept_call *call) {
    json_begin_value(json, key);
    text_add(&json->text, call ? call->json : "null");
}

static void calls_write(struct json *json, const char *key, const struct kept_calls *calls, size_t from) {
    json_open(json, key, '[');
    for (size_t i = from; i < calls->count; i++)
        call_write_kept(json, NULL, &calls->items[i]);
    json_close(json, ']');
}

static void suspects_write(struct json *json, const struct kept_call *call) {
    json_open(json, "suspects", '[');
    for (size_t i = 0; call && i < call->suspects.count; i++) {
        const struct suspect *suspect = &call->suspects.items[i];
        json_open(json, NULL, '{');
        json_string(json, "argument", suspect->name);
        json_string(json, "kind", suspicion_name(suspect->kind));
        json_string(json, "reason", suspect->reason);
        json_close(json, '}');
    }
    json_close(json, ']');
}

static void python_write(struct json *json, const struct crash *crash) {
    json_open(json, "python", '[');
    for (size_t i = 0; i < crash->python.count; i++) {
        const struct python_frame *frame = &crash->python.items[i];
        json_open(json, NULL, '{');
        json_string(json, "file", frame->file);
        json_optional(json, "line", frame->line ? frame->line : -1);
        json_string(json, "function", frame->function);
        json_close(json, '}');
    }
    json_close(json, ']');
    json_string(json, "python_thread",
                !crash->python.count              ? NULL
                : crash->python_is_of_main_thread ? "main"
                                                  : "crashed");
}

static void fault_write(struct json *json, const struct note *note) {
    if (note_digits(note, FIELD(crash, address)))
        json_pointer(json, "address", (uint64_t)note_number(note, FIELD(crash, address), 0));
    else
        json_null(json, "address");
    json_optional(json, "sender", note_number(note, FIELD(crash, sender), -1));
    json_string(json, "thread_name", note_text(note, FIELD(crash, thread_name)));
    json_bool(json, "stack_overflow", note_number(note, FIELD(crash, stack_overflow), 0));
    json_bool(json, "exiting", note_number(note, FIELD(crash, exiting), 0));
    json_string(json, "no_backtrace", note_text(note, FIELD(crash, no_backtrace)));
    json_open(json, "registers", '{');
    for (const char *field = NULL; (field = note_next(note, FIELD(crash, register), field));) {
        struct span value = span_of(field);
        json_key(json, span_cut(&value, ' '));
        json_pointer(json, NULL, (uint64_t)span_number(value));
    }
    json_close(json, '}');
}

static void machine_write(struct json *json, const struct crash *crash) {
    json_open(json, "devices", '[');
    for (size_t i = 0; i < crash->devices.count; i++) {
        const struct note *device = crash->devices.items[i];
        json_open(json, NULL, '{');
        json_optional(json, "index", note_number(device, FIELD(device, index), -1));
        json_string(json, "name", note_text(device, FIELD(device, name)));
        json_optional(json, "major", note_number(device, FIELD(device, major), -1));
        json_optional(json, "minor", note_number(device, FIELD(device, minor), -1));
        json_optional(json, "memory_bytes", note_number(device, FIELD(device, memory), -1));
        json_close(json, '}');
    }
    json_close(json, ']');
    json_string(json, "driver_cuda", crash->driver_version < 0 ? NULL : unit_cuda_version(crash->driver_version).text);
    json_open(json, "libraries", '[');
    for (size_t i = 0; i < crash->libraries.all.count; i++)
        if (!crash->libraries.all.items[i]->failed)
            library_write(json, crash->libraries.all.items[i]);
    json_close(json, ']');
}

void crash_write(struct json *json, const char *key, const struct crash *crash) {
    static const char *const kinds[] = {"fault", "killed", "call"};
    json_open(json, key, '{');
    json_string(json, "kind", crash->kind == CRASH_KILLED && !crash->signal ? "vanished" : kinds[crash->kind]);
    json_unsigned(json, "pid", crash->process->pid);
    json_optional(json, "tid", crash->tid ? (int64_t)crash->tid : -1);
    json_optional(json, "rank", crash->process->rank);
    json_string(json, "host", note_text(crash->process->identity, FIELD(process, host)));
    json_string(json, "trace", crash->process->file.path);
    json_integer(json, "time_ns", crash->time_ns);
    json_string(json, "signal", crash->signal ? unit_signal(crash->signal).text : NULL);
    call_write_kept(json, "call", crash_call(crash));
    json_string(json, "range", crash->range);
    suspects_write(json, crash_call(crash));
    calls_write(json, "nested_calls", &crash->in_flight, 1);
    backtrace_write(json, &crash->backtrace);
    python_write(json, crash);
    calls_write(json, "last_calls", &crash->recent, 0);
    calls_write(json, "other_threads", &crash->others, 0);
    fault_write(json, crash->note);
    machine_write(json, crash);
    json_close(json, '}');
}
