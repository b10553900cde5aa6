#include "shim/frameworks/framework.h"

#include "shim/process/trace.h"

#include <errno.h>

void framework_note_off(bool *told, const char *framework, const char *lacks, const char *reason) {
    if (LOAD(*told) || EXCHANGE(*told, true))
        return;
    int saved_errno = errno;
    struct note note = note_begin(NOTE(hook_off));
    note_text(&note, FIELD(hook_off, framework), framework);
    note_text(&note, FIELD(hook_off, lacks), lacks);
    note_text(&note, FIELD(hook_off, reason), reason);
    trace_standing_note(&note);
    errno = saved_errno;
}
