#include "tools/symbols/backtrace.h"

enum {
    MOST_MODULES = 256,
    MOST_ADDRESSES = 1024,
};

static struct module *add_module(struct backtrace *backtrace, struct symbols *symbols, const struct process *process,
                                 const char *field, uint64_t seen_realtime_ns) {
    struct span path = span_of(field), id = span_cut(&path, ' ');
    const char *folder = note_text(process->identity, FIELD(process, cwd));
    bool is_relative = folder && *path.text != '/' && strchr(path.text, '/');
    struct backtrace_module *entry = VECTOR_PUSH(backtrace->modules);
    entry->path = is_relative ? string_format("%s/%s", folder, path.text) : string_copy(path.text);
    entry->build_id = span_is(id, "-") ? NULL : string_format("%.*s", (int)id.length, id.text);
    struct module *module = symbols_module(symbols, entry->path, entry->build_id, seen_realtime_ns);
    entry->state = module_state(module);
    return module;
}

static void add_frames(struct backtrace *backtrace, struct module *const *modules, const char *field) {
    struct span rest = span_of(field);
    uint64_t index = (uint64_t)span_number(span_cut(&rest, ' ')), offset = (uint64_t)span_number(span_cut(&rest, ' '));
    if (index >= backtrace->modules.count) {
        VECTOR_PUSH(backtrace->frames)->offset = offset;
        return;
    }
    /* A return address can belong to the next line, or even to the next function. */
    const struct source_places *places = module_find(modules[index], offset - !span_number(rest));
    for (size_t i = 0; i < places->count; i++) {
        const struct source_place *place = &places->items[i];
        *VECTOR_PUSH(backtrace->frames) = (struct frame){
            .module = backtrace->modules.items[index].path,
            .offset = offset,
            .symbol = place->function,
            .file = place->file,
            .line = place->line > 0 ? place->line : 0,
            .inlined = i + 1 < places->count,
        };
    }
}

void backtrace_read(struct backtrace *backtrace, struct symbols *symbols, const struct process *process,
                    const struct note *note) {
    struct module *modules[MOST_MODULES];
    *backtrace = (struct backtrace){0};
    if (!note)
        return;
    uint64_t seen =
        process->file.header.start_realtime_ns + (uint64_t)(process_time(process, note->ticks) - process->start_ns);
    const char *field = NULL;
    for (size_t i = 0; i < MOST_MODULES && (field = note_next(note, FIELD(backtrace, module), field)); i++)
        modules[i] = add_module(backtrace, symbols, process, field, seen);
    field = NULL;
    for (size_t i = 0; i < MOST_ADDRESSES && (field = note_next(note, FIELD(backtrace, frame), field)); i++)
        add_frames(backtrace, modules, field);
}

void backtrace_free(struct backtrace *backtrace) {
    for (size_t i = 0; i < backtrace->modules.count; i++) {
        free(backtrace->modules.items[i].path);
        free(backtrace->modules.items[i].build_id);
    }
    free(backtrace->modules.items);
    free(backtrace->frames.items);
}

const struct note *backtrace_note_of_call(const struct process *process, const struct call *call) {
    const struct note *note;
    for (size_t at = 0; (note = catalog_next(&process->catalog, NOTE(failure), &at));)
        if (note_number(note, FIELD(failure, lane), -1) == call->lane &&
            note_number(note, FIELD(failure, serial), -1) == (int64_t)call->serial &&
            note_text(note, FIELD(backtrace, frame)))
            return note;
    if (!(call_traits(call) & TRAIT_INITIALISES) || call->outcome != CALL_RETURNED)
        return NULL;
    /* Only the first call with each outcome has a note, so one that was written before this call is another's. */
    for (size_t at = 0; (note = catalog_next(&process->catalog, NOTE(initialisation), &at));)
        if (note->tid == call->tid && note_number(note, FIELD(initialisation, status), -1) == (int64_t)call->result &&
            process_time(process, note->ticks) >= call->start_ns)
            return note;
    return NULL;
}
