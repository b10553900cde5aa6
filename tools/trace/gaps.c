#include "tools/trace/gaps.h"

#include "common/api_rows.h"
#include "common/gpu_library.h"
#include "tools/trace/process.h"

#include <fnmatch.h>

enum {
    MAX_NAME = 128,
    MAX_FILTER = 16 << 10,
};

struct span parameter_base_type(const struct parameter *parameter) {
    struct span rest = parameter->c_type;
    if (span_starts(rest, "const "))
        span_cut(&rest, ' ');
    struct span type = span_cut(&rest, ' ');
    return span_cut(&type, '*');
}

uint64_t parameter_type_key(const struct parameter *parameter) {
    struct span type = parameter_base_type(parameter);
    return span_starts(type, "CU") || span_starts(type, "cuda") ? 0 : map_key(type);
}

static unsigned kinds_of(const struct signature *signature) {
    static const unsigned by_role[] = {[ROLE_CREATE] = CALLS_CREATIONS,
                                       [ROLE_SET] = CALLS_SETTINGS | CALLS_SETTERS,
                                       [ROLE_GET] = CALLS_SETTINGS,
                                       [ROLE_DESTROY] = CALLS_DESTRUCTIONS};
    uint64_t traits = signature->traits, kinds = CALLS_ANY;
    kinds |= traits & TRAIT_MEMORY ? CALLS_MEMORY : by_role[signature->role];
    kinds |= traits & (TRAIT_RESETS_DEVICE | TRAIT_MAPS | TRAIT_UNMAPS | TRAIT_RETAINS) ? CALLS_MEMORY : 0;
    kinds |= traits & TRAITS_DEVICE_WORK ? CALLS_WORK : 0;
    kinds |= traits & (TRAIT_WAIT | TRAIT_POLL) ? CALLS_WAITS : 0;
    kinds |= traits & TRAIT_BOOKKEEPING ? 0 : CALLS_LASTING;
    kinds |= traits & (TRAIT_MAKES_CONTEXT | TRAITS_END_OF_CONTEXT | TRAIT_PEER) ? CALLS_CONTEXTS : 0;
    kinds |= traits & TRAIT_BINDS_STREAM && signature->role == ROLE_SET ? CALLS_STREAM_CHOICES : 0;
    if (traits & (TRAIT_COLLECTIVE | TRAIT_BEGINS_GROUP | TRAIT_ENDS_GROUP) ||
        (signature->family == FAMILY_NCCL && (traits & TRAIT_PEER || kinds & CALLS_CREATIONS)))
        kinds |= CALLS_COLLECTIVES;
    return kinds;
}

/* As the shim matches them. */
static bool globs_match(const char *globs, const char *name) {
    bool matches = false;
    for (struct span rest = span_of(globs); rest.length && !matches;) {
        struct span glob = span_cut(&rest, ',');
        char pattern[MAX_FILTER];
        while (span_starts(glob, " "))
            span_cut(&glob, ' ');
        memcpy(pattern, glob.text, glob.length);
        pattern[glob.length] = '\0';
        matches = fnmatch(pattern, name, FNM_NOESCAPE) == 0;
    }
    return matches;
}

static void add_filtered(struct gaps *gaps, const struct signature *signature) {
    unsigned kinds = kinds_of(signature);
    gaps->filtered |= kinds;
    if (signature->role == ROLE_NONE)
        return;
    uint64_t key = parameter_type_key(&signature->parameters[signature->subject]);
    unsigned *of_type = map_get(&gaps->filtered_by_type, key);
    if (!of_type)
        map_put(&gaps->filtered_by_type, key, of_type = allocate(sizeof *of_type));
    *of_type |= kinds;
}

/* No call can have gone to a library that was never loaded. */
static unsigned loaded_families(const struct catalog *catalog) {
    unsigned families = 0;
    const struct note *library;
    for (size_t at = 0; (library = catalog_next(catalog, NOTE(library), &at));)
        families |= note_text(library, FIELD(library, path))
                        ? 1U << gpu_library_family(note_text(library, FIELD(library, path)))
                        : ~0U;
    return families;
}

static const char *filter_setting(const struct process *process, const struct text_field *key) {
    const char *globs = note_text(process->identity, key);
    return globs ? globs : "";
}

static void find_filtered(struct gaps *gaps, const struct process *process) {
    const char *include = filter_setting(process, FIELD(process, include)),
               *exclude = filter_setting(process, FIELD(process, exclude));
    size_t length = strlen(include) + strlen(exclude);
    gaps->is_filter_unknown =
        length ? length >= MAX_FILTER : note_number(process->identity, FIELD(process, filtered), 0) != 0;
    if (!length || gaps->is_filter_unknown)
        return;
    unsigned families = loaded_families(&process->catalog);
    /* A trace names only the functions that it recorded, so those that a filter left out come from the table. */
    for (struct span row = api_function_from(span_of("")); row.length; row = api_function_after(row)) {
        struct signature signature;
        char name[MAX_NAME] = "";
        memcpy(name, row.text, api_field(row, 0).length % MAX_NAME);
        bool is_left_out = (*include && !globs_match(include, name)) || globs_match(exclude, name);
        if (is_left_out && signature_parse(row, &signature) && families & 1U << signature.family &&
            !(signature.traits & TRAIT_REGISTRATION))
            add_filtered(gaps, &signature);
    }
}

/* The first call that finds the recording paused, or on again, leaves a note. */
static void find_pauses(struct gaps *gaps, const struct process *process) {
    const struct note *note;
    gaps->paused_from_ns = INT64_MAX;
    gaps->paused_until_ns = INT64_MIN;
    for (size_t at = 0; (note = catalog_next(&process->catalog, NOTE(pause), &at));) {
        int64_t time_ns = process_time(process, note->ticks);
        gaps->paused_from_ns = time_ns < gaps->paused_from_ns ? time_ns : gaps->paused_from_ns;
        gaps->paused_until_ns = note_number(note, FIELD(pause, paused), 1) ? INT64_MAX : time_ns;
    }
}

void gaps_find(struct process *process) {
    gaps_free(&process->gaps);
    find_filtered(&process->gaps, process);
    find_pauses(&process->gaps, process);
    if (process_is_imported(process))
        process->gaps.filtered |= ~(unsigned)(CALLS_WORK | CALLS_WAITS | CALLS_LASTING | CALLS_COLLECTIVES);
}

void gaps_free(struct gaps *gaps) {
    map_free(&gaps->filtered_by_type, free);
    *gaps = (struct gaps){0};
}

static bool may_lack_anything(const struct process *process, unsigned kinds, int64_t from_ns, int64_t until_ns) {
    const struct file_header *header = &process->file.header;
    const struct gaps *gaps = &process->gaps;
    const unsigned kept_in_pauses =
        CALLS_MEMORY | CALLS_STREAM_CHOICES | CALLS_CREATIONS | CALLS_SETTINGS | CALLS_DESTRUCTIONS;
    bool is_hidden_by_pauses = trace_file_has(&process->file, QUIRK_EMPTY_PAUSES) || kinds & ~kept_in_pauses;
    return (is_hidden_by_pauses && gaps->paused_from_ns < until_ns && gaps->paused_until_ns > from_ns &&
            process->was_paused) ||
           gaps->is_filter_unknown || header->lost_calls || header->lost_notes || header->write_errno ||
           trace_file_has(&process->file, QUIRK_RESTATES_IN_PART) || damage_exists(&process->file.damage);
}

bool process_may_lack(const struct process *process, unsigned kinds) {
    return process_may_lack_between(process, kinds, INT64_MIN, INT64_MAX);
}

bool process_may_lack_between(const struct process *process, unsigned kinds, int64_t from_ns, int64_t until_ns) {
    return process->gaps.filtered & kinds || may_lack_anything(process, kinds, from_ns, until_ns);
}

bool process_filters_for(const struct process *process, unsigned kinds, const struct parameter *handle) {
    const unsigned *filtered =
        process->gaps.filtered & kinds ? map_get(&process->gaps.filtered_by_type, parameter_type_key(handle)) : NULL;
    return filtered && *filtered & kinds;
}

bool process_may_lack_for(const struct process *process, unsigned kinds, const struct parameter *handle,
                          int64_t from_ns, int64_t until_ns) {
    return process_filters_for(process, kinds, handle) || may_lack_anything(process, kinds, from_ns, until_ns);
}
