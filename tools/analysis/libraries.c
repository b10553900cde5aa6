#include "tools/analysis/libraries.h"

#include "common/gpu_library.h"
#include "tools/base/text.h"

enum {
    MAX_LIBRARIES = 4096,
    MAX_EVIDENCE = 128
};

/* What the notes of one process say about each other. */
struct reading {
    struct libraries *libraries;
    const struct process *process;
    struct map entries_by_id, results_by_load, loaded_stems;
};

static void take_text(char **field, const char *text) {
    if (text && !*field)
        *field = string_format("%.4096s", text);
}

static struct library *find_or_add(struct reading *reading, const struct note *note, const char *detail, bool failed) {
    const char *name = note_text(note, FIELD(library, name)),
               *requester = note_text(note, FIELD(library, requested_by));
    if (!name)
        name = detail && !failed ? path_base(detail) : "unknown";
    struct text identity = {0};
    text_format(&identity, "%s\n%s\n%s", name, detail ? detail : "", failed && requester ? requester : "");
    uint64_t key = map_key(text_span(&identity));
    text_free(&identity);
    struct libraries *libraries = reading->libraries;
    struct library *library = map_get(&libraries->by_identity, key);
    if (!library) {
        if (libraries->all.count == MAX_LIBRARIES)
            return NULL;
        *VECTOR_PUSH(libraries->all) = library = allocate(sizeof *library);
        map_put(&libraries->by_identity, key, library);
        library->name = string_format("%.4096s", name);
        library->failed = failed;
        library->time_ns = process_time(reading->process, note->ticks);
    }
    library->processes += library->last_process != reading->process;
    library->last_process = reading->process;
    take_text(&library->requested_by, note_text(note, FIELD(library, requested_by)));
    return library;
}

static void add_loaded(struct reading *reading, const struct note *note) {
    struct library *library = find_or_add(reading, note, note_text(note, FIELD(library, path)), false);
    if (!library)
        return;
    take_text(&library->path, note_text(note, FIELD(library, path)));
    take_text(&library->opened, note_text(note, FIELD(library, opened)));
    take_text(&library->version, note_text(note, FIELD(library, version)));
    take_text(&library->package, note_text(note, FIELD(library, package)));
    take_text(&library->build_id, note_text(note, FIELD(library, build_id)));
    library->unloaded = false;
    map_put(&reading->entries_by_id, (uint64_t)note_number(note, FIELD(library, id), -1), library);
}

static void take_evidence(struct library *library, const struct note *note) {
    if (library->search.count || library->copies.count)
        return;
    for (const char *at = NULL;
         library->search.count < MAX_EVIDENCE && (at = note_next(note, FIELD(evidence, search), at));)
        *VECTOR_PUSH(library->search) = string_copy(at);
    for (const char *at = NULL;
         library->copies.count < MAX_EVIDENCE && (at = note_next(note, FIELD(evidence, copy), at));)
        *VECTOR_PUSH(library->copies) = string_copy(at);
}

/* Whether ".so.9" is the start of ".so.9.19". Another major version is another library. */
static bool version_covers(const char *general, const char *specific) {
    size_t length = strlen(general);
    return strncmp(general, specific, length) == 0 && (!specific[length] || specific[length] == '.');
}

static bool is_superseded(const struct reading *reading, const struct library *library) {
    const char *loaded =
        note_text(map_get(&reading->loaded_stems, map_key(gpu_library_stem(library->name))), FIELD(library, name));
    const char *have = loaded ? strstr(loaded, ".so") : NULL, *wanted = strstr(path_base(library->name), ".so");
    return have && wanted && !library->symbol && (version_covers(have, wanted) || version_covers(wanted, have));
}

static void add_failure(struct reading *reading, const struct note *load, const struct note *result) {
    struct library *library = find_or_add(reading, load, note_text(result, FIELD(load_result, error)), true);
    if (!library)
        return;
    take_text(&library->error, note_text(result, FIELD(load_result, error)));
    take_text(&library->missing, note_text(result, FIELD(evidence, missing)));
    take_text(&library->symbol, note_text(result, FIELD(evidence, symbol)));
    take_text(&library->needed_by, note_text(result, FIELD(evidence, needed_by)));
    take_text(&library->missing, note_text(load, FIELD(evidence, missing)));
    take_text(&library->needed_by, note_text(load, FIELD(evidence, needed_by)));
    take_text(&library->uses, note_text(result, FIELD(load_result, uses)));
    library->site = library->site ? library->site : (uint32_t)note_number(result, FIELD(load_result, site), 0);
    take_evidence(library, result);
    take_evidence(library, load);
    library->superseded = is_superseded(reading, library);
    if (!library->error)
        library->error = string_copy(reading->process->state == PROCESS_RUNNING
                                         ? "not loaded so far"
                                         : "not loaded; the trace does not have the loader's message");
}

static void add_load(struct reading *reading, const struct note *load) {
    const struct note *result = map_get(&reading->results_by_load, (uint64_t)note_number(load, FIELD(load, id), -1));
    if (!note_digits(result, FIELD(load_result, library)) && !note_text(result, FIELD(load_result, loaded))) {
        add_failure(reading, load, result);
        return;
    }
    struct library *library =
        map_get(&reading->entries_by_id, (uint64_t)note_number(result, FIELD(load_result, library), -2));
    if (library) {
        take_text(&library->asked_as, note_text(load, FIELD(load, name)));
        take_text(&library->requested_by, note_text(load, FIELD(load, requested_by)));
    }
}

static void add_detail(const struct reading *reading, const struct note *note) {
    bool is_unload = note_is(note, NOTE(unload));
    int64_t id = note_number(note, is_unload ? FIELD(unload, library) : FIELD(library_version, library), -2);
    struct library *library = map_get(&reading->entries_by_id, (uint64_t)id);
    if (library && is_unload)
        library->unloaded = true;
    if (library && note_is(note, NOTE(library_version))) {
        take_text(&library->reported_version, note_text(note, FIELD(library_version, version)));
        take_text(&library->built_for_cuda, note_digits(note, FIELD(library_version, cuda)));
    }
}

static int compare_times(const void *left, const void *right) {
    const struct library *a = *(struct library *const *)left, *b = *(struct library *const *)right;
    return a->time_ns != b->time_ns ? COMPARE(a->time_ns, b->time_ns) : strcmp(a->name, b->name);
}

void libraries_add_process(struct libraries *libraries, const struct process *process) {
    struct reading reading = {.libraries = libraries, .process = process};
    const struct catalog *catalog = &process->catalog;
    size_t known = libraries->all.count;
    for (size_t i = 0; i < catalog->notes.count; i++) {
        struct note *note = catalog->notes.items[i];
        if (note_is(note, NOTE(library))) {
            add_loaded(&reading, note);
            if (note_text(note, FIELD(library, name)))
                map_put(&reading.loaded_stems, map_key(gpu_library_stem(note_text(note, FIELD(library, name)))), note);
        } else if (note_is(note, NOTE(load_result))) {
            map_put(&reading.results_by_load, (uint64_t)note_number(note, FIELD(load_result, load), -2), note);
        } else {
            add_detail(&reading, note);
        }
    }
    const struct note *load;
    for (size_t at = 0; (load = catalog_next(catalog, NOTE(load), &at));)
        add_load(&reading, load);
    if (libraries->all.count > known)
        VECTOR_SORT(libraries->all, compare_times);
    map_free(&reading.entries_by_id, NULL);
    map_free(&reading.results_by_load, NULL);
    map_free(&reading.loaded_stems, NULL);
}

const char *library_version(const struct library *library) {
    const char *reported = library->reported_version;
    return reported && (!library->version || strlen(reported) > strlen(library->version)) ? reported : library->version;
}

static void library_free(void *value) {
    struct library *library = value;
    char *texts[] = {
        library->name,     library->path,         library->opened,   library->version,          library->package,
        library->build_id, library->requested_by, library->asked_as, library->reported_version, library->built_for_cuda,
        library->error,    library->missing,      library->symbol,   library->needed_by,        library->uses};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        free(texts[i]);
    for (size_t i = 0; i < library->search.count; i++)
        free(library->search.items[i]);
    for (size_t i = 0; i < library->copies.count; i++)
        free(library->copies.items[i]);
    free(library->search.items);
    free(library->copies.items);
    free(library);
}

void libraries_free(struct libraries *libraries) {
    map_free(&libraries->by_identity, library_free);
    free(libraries->all.items);
    *libraries = (struct libraries){0};
}

void libraries_keep_in(struct libraries *libraries, struct window window) {
    size_t kept = 0;
    for (size_t i = 0; i < libraries->all.count; i++) {
        struct library *library = libraries->all.items[i];
        if (window_overlaps(window, library->time_ns, library->failed ? library->time_ns : INT64_MAX))
            libraries->all.items[kept++] = library;
    }
    libraries->all.count = kept;
}
