#include "tools/diagnose/shell.h"

#include "tools/base/shell_words.h"

const char *shell_word(struct inquiry *inquiry, const char *text) {
    return inquiry_hold(inquiry, shell_quote(text));
}

static char *make_absolute(const struct inquiry *inquiry, struct span path) {
    const char *here = note_text(inquiry->process->identity, FIELD(process, cwd));
    struct text result = {0};
    if (!span_starts(path, "/") && !(here && strcmp(here, "/") == 0))
        text_add(&result, here && here[0] == '/' ? here : ".");
    while (path.length) {
        struct span part = span_cut(&path, '/');
        if (part.length && !span_is(part, ".")) {
            text_add_char(&result, '/');
            text_add_span(&result, part);
        }
    }
    if (!result.length)
        text_add_char(&result, '/');
    return text_take(&result);
}

const char *absolute_path(struct inquiry *inquiry, const char *path) {
    return inquiry_hold(inquiry, make_absolute(inquiry, span_of(path)));
}

const char *folder_of(struct inquiry *inquiry, const char *path) {
    const char *slash = strrchr(path, '/');
    return inquiry_hold(inquiry, make_absolute(inquiry, (struct span){path, slash ? (size_t)(slash - path) + 1 : 0}));
}

static bool entry_is(const struct inquiry *inquiry, struct span entry, const char *path) {
    char *absolute = make_absolute(inquiry, entry);
    bool same = strcmp(absolute, path) == 0;
    free(absolute);
    return same;
}

static struct span value_of(const struct inquiry *inquiry, const char *variable) {
    const char *value = note_variable(inquiry->process->identity, variable);
    return span_of(value ? value : "");
}

bool variable_lists(struct inquiry *inquiry, const char *variable, const char *path) {
    bool takes_spaces = strcmp(variable, "LD_PRELOAD") == 0;
    for (struct span rest = value_of(inquiry, variable); rest.length;) {
        struct span entries = span_cut(&rest, ':');
        do {
            if (entry_is(inquiry, span_cut(&entries, takes_spaces ? ' ' : ':'), path))
                return true;
        } while (entries.length);
    }
    return false;
}

void command_prepend(struct inquiry *inquiry, struct finding *finding, const char *variable, const char *entry) {
    finding_command(finding, "export %s=%s${%s:+:$%s}", variable, shell_word(inquiry, entry), variable, variable);
}

void command_remove_folder(struct inquiry *inquiry, struct finding *finding, const char *folder) {
    struct text kept = {0};
    for (struct span rest = value_of(inquiry, "LD_LIBRARY_PATH"); rest.length;) {
        struct span entry = span_cut(&rest, ':');
        if (entry_is(inquiry, entry, folder))
            continue;
        text_add(&kept, kept.length ? ":" : "");
        text_add_span(&kept, entry);
    }
    if (kept.length)
        finding_command(finding, "export LD_LIBRARY_PATH=%s", shell_word(inquiry, text_string(&kept)));
    else
        finding_command(finding, "unset LD_LIBRARY_PATH");
    text_free(&kept);
}

const char *trace_operand(struct inquiry *inquiry) {
    const char *path = inquiry->process->file.path, *slash = strrchr(path, '/');
    if (inquiry->pass->analysis->run->all.count > 1)
        path = slash ? inquiry_hold(inquiry, string_format("%.*s", (int)(slash - path) + 1, path)) : ".";
    return inquiry_hold(inquiry, shell_quote_path(path));
}
