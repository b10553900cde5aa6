#include "tools/views/library_view.h"

#include "common/gpu_library.h"
#include "tools/render/table_json.h"
#include "tools/render/units.h"
#include "tools/symbols/demangle.h"

static void get_version(struct cell *cell, const void *library) {
    cell_string(cell, library_version(library));
}

static void get_readable_symbol(struct cell *cell, const void *row) {
    const struct library *library = row;
    char *readable = library->symbol ? name_demangle(library->symbol) : NULL;
    if (readable)
        text_add(cell_text(cell), readable);
    free(readable);
}

static void show_requester(struct cell *cell, const void *row) {
    const char *path = ((const struct library *)row)->requested_by;
    cell_string(cell, path && !cell->is_chosen ? path_base(path) : path);
}

/* Each item is a word, a space and a path. */
static void cell_evidence(struct cell *cell, const char *word_key, char *const *items, size_t count) {
    struct json *json = cell_nested(cell);
    json_open(json, NULL, '[');
    for (size_t i = 0; i < count; i++) {
        struct span path = span_of(items[i]), word = span_cut(&path, ' ');
        json_open(json, NULL, '{');
        json_span(json, word_key, word);
        json_span(json, "path", path);
        json_close(json, '}');
    }
    json_close(json, ']');
}

static void get_search(struct cell *cell, const void *row) {
    const struct library *library = row;
    if (library->failed)
        cell_evidence(cell, "source", library->search.items, library->search.count);
}

static void get_copies(struct cell *cell, const void *row) {
    const struct library *library = row;
    if (library->failed)
        cell_evidence(cell, "state", library->copies.items, library->copies.count);
}

static const struct column columns[] = {
    {"name", "library", UNIT_TEXT, MEMBER(library, name), "its soname, or what a failed load asked for",
     COLUMN_CUT_END | COLUMN_CODE},
    {"path", "path", UNIT_TEXT, MEMBER(library, path), "the real one, with links followed",
     COLUMN_CUT_START | COLUMN_CODE},
    {"version", "version", UNIT_TEXT, GET(get_version), "the more exact of what its files and the library itself say"},
    {"requested_by", "asked for by", UNIT_TEXT, MEMBER(library, requested_by),
     "the path of the object that asked for it", COLUMN_CUT_END | COLUMN_OPTIONAL, .show = show_requester},
    {"failed", "failed", UNIT_FLAG, MEMBER(library, failed), "it did not load"},
    {"error", "load error", UNIT_TEXT, MEMBER(library, error), "the loader's message",
     COLUMN_SPARSE | COLUMN_ALARM | COLUMN_WRAP},
    {"processes", "processes", UNIT_COUNT, MEMBER(library, processes), "that have it in common"},
    {"time_ns", "time", UNIT_TIME, PART(library, time_ns, get_signed), "of the load, in the first of them"},
    {"superseded", "superseded", UNIT_FLAG, MEMBER(library, superseded),
     "it failed, but loaded under another name or from another place"},
    {"missing", "missing", UNIT_TEXT, MEMBER(library, missing), "of a failure: the file that was not found"},
    {"symbol", "symbol", UNIT_TEXT, MEMBER(library, symbol), "of a failure: the undefined symbol"},
    {"demangled", "demangled", UNIT_TEXT, GET(get_readable_symbol), "the same as C++ writes it"},
    {"needed_by", "needed by", UNIT_TEXT, MEMBER(library, needed_by), "of a failure: the object that lacks it"},
    {"search", "search", UNIT_NESTED, GET(get_search),
     "of a failure: each `path` where the loader looked, with its `source`"},
    {"copies", "copies", UNIT_NESTED, GET(get_copies), "of a failure: the `path` and `state` of each file nearby"},
    {"asked_as", "asked as", UNIT_TEXT, MEMBER(library, asked_as), "the name given to `dlopen`"},
    {"opened", "opened", UNIT_TEXT, MEMBER(library, opened), "the path by which the loader opened it"},
    {"reported_version", "reported", UNIT_TEXT, MEMBER(library, reported_version), "as its own version call gave it"},
    {"built_for_cuda", "built for", UNIT_TEXT, MEMBER(library, built_for_cuda),
     "the CUDA version that it was built for"},
    {"package", "package", UNIT_TEXT, MEMBER(library, package), "that it was installed from"},
    {"build_id", "build id", UNIT_TEXT, MEMBER(library, build_id), "from its ELF note"},
    {"unloaded", "unloaded", UNIT_FLAG, MEMBER(library, unloaded), "it was closed again"},
};

const struct table library_table = {
    .name = "libraries",
    .meaning = "A GPU library or a failed load, in `libs`, `summary` and `crash`.",
    COLUMNS(columns),
    .in_text = "name,version,path,requested_by",
    .in_page = "name,version,path,error",
};

void library_write(struct json *json, const struct library *library) {
    row_write(json, NULL, &library_table, NULL, library);
}

void libraries_print_loaded(const struct terminal *terminal, const struct libraries *libraries, bool brief) {
    struct listing listing = listing_begin(&library_table, (struct excerpt){SIZE_MAX, NULL}, NULL);
    if (brief)
        listing_leave_out(&listing, "requested_by");
    for (size_t i = 0; i < libraries->all.count; i++) {
        const struct library *library = libraries->all.items[i];
        bool is_main = gpu_library_family(library->name) != FAMILY_NONE && !strchr(library->name, '_');
        if (!library->failed && (is_main || !brief))
            listing_add(&listing, NULL, library);
    }
    listing_print(&listing, terminal, NULL);
}

static void print_evidence(const struct terminal *terminal, const char *title, char *const *items, size_t count) {
    if (count)
        terminal_line(terminal, STYLE_PLAIN, "  %s", title);
    for (size_t i = 0; i < count; i++) {
        struct span path = span_of(items[i]), word = span_cut(&path, ' ');
        terminal_line(terminal, STYLE_PLAIN, "    %s (%.*s)", path.text, (int)word.length, word.text);
    }
}

void library_print_failure(const struct terminal *terminal, const struct library *library, bool evidence) {
    terminal_line(terminal, library->superseded ? STYLE_PLAIN : STYLE_ERROR, "%s, asked for by %s, did not load",
                  library->name, or_unknown(library->requested_by));
    terminal_line(terminal, STYLE_PLAIN, "  %s", library->error);
    char *readable = library->symbol ? name_demangle(library->symbol) : NULL;
    if (readable && strcmp(readable, library->symbol) != 0)
        terminal_line(terminal, STYLE_PLAIN, "  That is %s.", readable);
    free(readable);
    if (evidence) {
        print_evidence(terminal, "The loader looked in:", library->search.items, library->search.count);
        print_evidence(terminal, "Files nearby:", library->copies.items, library->copies.count);
    }
}
