#include "tools/output/library_view.h"

#include "common/gpu_library.h"
#include "tools/output/table.h"
#include "tools/output/units.h"

/* Each item is a word, a space and a path. */
static void evidence_write(struct json *json, const char *key, const char *word_key, char *const *items, size_t count) {
    json_open(json, key, '[');
    for (size_t i = 0; i < count; i++) {
        struct span path = span_of(items[i]), word = span_cut(&path, ' ');
        json_open(json, NULL, '{');
        json_span(json, word_key, word);
        json_span(json, "path", path);
        json_close(json, '}');
    }
    json_close(json, ']');
}

void library_write(struct json *json, const struct library *library) {
    json_open(json, NULL, '{');
    json_string(json, "name", library->name);
    json_string(json, "path", library->path);
    json_string(json, "version", library_version(library));
    json_string(json, "requested_by", library->requested_by);
    json_string(json, "error", library->error);
    json_unsigned(json, "processes", library->processes);
    json_integer(json, "time_ns", library->time_ns);
    if (library->failed) {
        json_bool(json, "superseded", library->superseded);
        json_string(json, "missing", library->missing);
        json_string(json, "symbol", library->symbol);
        json_string(json, "needed_by", library->needed_by);
        evidence_write(json, "search", "source", library->search.items, library->search.count);
        evidence_write(json, "copies", "state", library->copies.items, library->copies.count);
    } else {
        json_string(json, "asked_as", library->asked_as);
        json_string(json, "opened", library->opened);
        json_string(json, "reported_version", library->reported_version);
        json_string(json, "built_for_cuda", library->built_for_cuda);
        json_string(json, "package", library->package);
        json_string(json, "build_id", library->build_id);
        json_bool(json, "unloaded", library->unloaded);
    }
    json_close(json, '}');
}

void libraries_print_loaded(const struct terminal *terminal, const struct libraries *libraries, bool brief) {
    static const struct column columns[] = {{"library", COLUMN_CUT_END},
                                            {"version", 0},
                                            {"path", COLUMN_CUT_START},
                                            {"asked for by", COLUMN_CUT_END | COLUMN_OPTIONAL}};
    struct table table = TABLE(columns);
    for (size_t i = 0; i < libraries->all.count; i++) {
        const struct library *library = libraries->all.items[i];
        bool is_main = gpu_library_family(library->name) != FAMILY_NONE && !strchr(library->name, '_');
        if (library->failed || (brief && !is_main))
            continue;
        table_add(&table, library->name);
        table_add(&table, or_unknown(library_version(library)));
        table_add(&table, or_unknown(library->path));
        table_add(&table, brief ? "" : path_base(or_unknown(library->requested_by)));
    }
    table_print(&table, terminal);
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
    if (evidence) {
        print_evidence(terminal, "The loader looked in:", library->search.items, library->search.count);
        print_evidence(terminal, "Files nearby:", library->copies.items, library->copies.count);
    }
}
