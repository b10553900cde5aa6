/* The native frames of a `crash`, `failure` or `initialisation` note, with symbols. */
#pragma once

#include "tools/symbols/symbols.h"
#include "tools/trace/call.h"
#include "tools/trace/process.h"

struct backtrace_module {
    char *path, *build_id; /* the build id may be NULL */
    enum module_state state;
};

/* The texts are NULL and the line 0 when unknown. They hold as long as the backtrace and its `symbols`. */
struct frame {
    const char *module;
    uint64_t offset; /* in the module's file, as addr2line takes it; without a module, the address */
    const char *symbol, *file;
    int line;
    bool inlined; /* into the next frame, which has the same offset */
};

struct backtrace {
    VECTOR(struct frame) frames; /* innermost first */
    VECTOR(struct backtrace_module) modules;
};

/* The note may be NULL. */
void backtrace_read(struct backtrace *backtrace, struct symbols *symbols, const struct process *process,
                    const struct note *note);
void backtrace_free(struct backtrace *backtrace);

/* The note with the backtrace of a failed call or of the first cuInit, or NULL. */
const struct note *backtrace_note_of_call(const struct process *process, const struct call *call);
