#include "tools/analysis/exception.h"

#include "tools/trace/process.h"

enum {
    LONGEST_HEADLINE = 200
};

struct uncaught exception_of(const struct process *process) {
    const struct note *note = catalog_last(&process->catalog, NOTE(exception));
    const char *type = note_text(note, FIELD(exception, type)), *message = note_text(note, FIELD(exception, message));
    /* A console leaves the last exception of its cells in the same place. */
    if (!type || (process->state == PROCESS_EXITED && !process->file.header.ending_code))
        return (struct uncaught){0};
    return (struct uncaught){string_format("%.100s", type), string_format("%.1000s", message ? message : ""),
                             sites_stack(&process->catalog, (uint32_t)note_number(note, FIELD(exception, site), 0)),
                             process_time(process, note->ticks)};
}

void exception_free(struct uncaught *exception) {
    free(exception->type);
    free(exception->message);
}

char *exception_headline(const struct uncaught *exception) {
    const char *message = exception->message;
    size_t length = strlen(message);
    if (length > LONGEST_HEADLINE) {
        const char *space = memrchr(message, ' ', LONGEST_HEADLINE);
        length = space ? (size_t)(space - message) : LONGEST_HEADLINE;
    }
    return string_format("%s%s%.*s%s", exception->type, length ? ": " : "", (int)length, message,
                         message[length] ? " …" : "");
}
