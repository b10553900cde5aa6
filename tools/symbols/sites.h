/* The stacks that calls came from. Equal ones are the same pointer in all processes, and last until the reader ends. */
#pragma once

#include "tools/trace/call.h"

#include <stdio.h>

/* One line of a program. */
struct site {
    const char *file;        /* for native code without debug information, its binary */
    const char *function;    /* NULL when unknown */
    int line;                /* 0 when unknown */
    uint32_t function_line;  /* where a Python function starts, which tells it from others of its name; or 0 */
    const char *label;       /* short, such as "train.py:41" or "cell 7:2". Not escaped */
    bool is_installed;       /* in a package, the standard library, or code that a compiler made */
    unsigned roles_plus_one; /* frame_roles keeps its answer here */

    /* For sites_source. */
    const char *path;
    uint64_t seen_realtime_ns;
};

struct stack {
    const struct site *frame;
    const struct stack *outer; /* its caller, or NULL */
    const struct site *site;   /* the innermost frame that is not installed, or else the innermost */
    unsigned depth;            /* 1 for the outermost frame */
};

/* NULL if the number is 0, or the trace lacks it. The process must be loaded. */
const struct stack *sites_stack(const struct catalog *catalog, uint32_t site);

static inline const struct stack *call_stack(const struct call *call) {
    return call->site ? sites_stack(call->function->catalog, call->site) : NULL;
}

/* Accepts NULL. */
static inline const struct site *stack_site(const struct stack *stack) {
    return stack ? stack->site : NULL;
}

static inline const struct site *call_site(const struct call *call) {
    return stack_site(call_stack(call));
}

/* The site of a crash note's Python stack, or NULL. */
const struct site *sites_of_crash(const struct catalog *catalog);

/*
 * The text of the line without its indentation and its secrets, which the caller frees. NULL unless the file is source
 * code that has not changed since the run began. It is a file that a trace names, so it must never go into a file that
 * is made to be shared.
 */
char *sites_source(const struct site *site);

/* The whole file on the same terms, or NULL. */
FILE *sites_open_source(const struct site *site);

/* Another line of the same function. */
const struct site *sites_other_line(const struct site *site, int line);
