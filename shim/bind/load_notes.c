#include "shim/bind/load_notes.h"

#include "common/block.h"
#include "common/gpu_library.h"
#include "shim/base/clock.h"
#include "shim/base/files.h"
#include "shim/base/map.h"
#include "shim/bind/module.h"
#include "shim/process/trace.h"
#include "shim/store/file.h"

/* Some programs open the same library for every call. */
enum {
    MOST_REPEATS = 4,
    SLOW_LOAD_MS = 5,
    MOST_SLOW_LOADS = 2000,
};

static unsigned request_count, slow_load_count;
static struct map repeats;
uint32_t (*load_site_of_caller)(void);

bool load_is_worth_noting(const struct request *request, bool failed) {
    uint64_t key = checksum(request->name, strlen(request->name)) + (uintptr_t)request->caller + failed;
    uint64_t count = map_get(&repeats, key);
    if (count < MOST_REPEATS)
        map_put(&repeats, key, count + 1);
    return count < MOST_REPEATS;
}

void load_note_request(struct thread *thread, struct request *request, bool with_evidence) {
    request->noted = true;
    request->id = FETCH_ADD(request_count, 1);
    struct note note = note_begin(NOTE(load));
    note_number(&note, FIELD(load, id), request->id);
    note_text(&note, FIELD(load, name), request->name);
    if (request->caller)
        note_text(&note, FIELD(load, requested_by), request->caller->path);
    if (with_evidence)
        evidence_add_forecast(&note, thread, request);
    trace_note(&note);
}

void load_note_success(struct request *request, const struct module *module) {
    request->pending = false;
    if (!request->noted)
        return;
    struct note note = note_begin(NOTE(load_result));
    note_number(&note, FIELD(load_result, load), request->id);
    if (module->library)
        note_number(&note, FIELD(load_result, library), module->library->id);
    else
        note_text(&note, FIELD(load_result, loaded), module->path);
    trace_note(&note);
}

void load_note_failure(struct thread *thread, struct request *request, const char *error) {
    request->pending = false;
    struct text uses = text_open(PATH_CAPACITY);
    if (!request->noted && !gpu_library_is_known(request->name) &&
        (evidence_error_concerns_gpu(error) || evidence_is_of_extension(thread, request, error, &uses)) &&
        load_is_worth_noting(request, true))
        load_note_request(thread, request, false);
    if (request->noted) {
        struct note note = note_begin(NOTE(load_result));
        note_number(&note, FIELD(load_result, load), request->id);
        note_text(&note, FIELD(load_result, error), error);
        if (uses.length)
            note_text(&note, FIELD(load_result, uses), uses.bytes);
        if (strstr(error, "symbol") || uses.length)
            note_number(&note, FIELD(load_result, site), load_site_of_caller());
        evidence_add_failure(&note, thread, request, error);
        trace_note(&note);
    }
    text_close(&uses);
}

void load_note_duration(uint64_t start_ns) {
    uint64_t duration_ns = start_ns ? clock_monotonic_ns() - start_ns : 0;
    if (duration_ns < SLOW_LOAD_MS * NS_PER_MS || !file_exists() || FETCH_ADD(slow_load_count, 1) >= MOST_SLOW_LOADS)
        return;
    struct note note = note_begin(NOTE(slow_load));
    note_number(&note, FIELD(slow_load, ns), duration_ns);
    trace_note(&note);
}

void load_note_unbound(struct thread *thread, struct module *user, struct span symbol) {
    struct text error = text_open(2 * PATH_CAPACITY), path = text_open(PATH_CAPACITY);
    path_resolve(*user->path ? user->path : "/proc/self/exe", &path);
    text_format(&error, "%s: undefined symbol: %.*s", path.bytes, SPAN_ARGUMENTS(symbol));
    struct request request = {.name = path.bytes};
    load_note_request(thread, &request, false);
    load_note_failure(thread, &request, error.bytes);
    text_close(&path);
    text_close(&error);
}

void load_note_missing(const char *missing, const char *needed_by, const struct folders *searched) {
    unsigned id = FETCH_ADD(request_count, 1);
    struct note note = note_begin(NOTE(load));
    note_number(&note, FIELD(load, id), id);
    note_text(&note, FIELD(load, name), missing);
    note_text(&note, FIELD(load, requested_by), needed_by);
    trace_note(&note);
    note = note_begin(NOTE(load_result));
    note_number(&note, FIELD(load_result, load), id);
    note_format(&note, FIELD(load_result, error), "%s: cannot open shared object file", missing);
    evidence_add_missing(&note, searched, missing, needed_by);
    trace_note(&note);
}
