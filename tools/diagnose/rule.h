/* A family of findings. To add one, define it in a file of rules/, and add a line to rules.def. */
#pragma once

#include "tools/diagnose/inquiry.h"

/* Which of the repeats that succeed a rule is given. They are most calls of a long run. */
enum wanted_repeats {
    ALL_REPEATS,
    OUTER_REPEATS, /* not those inside device work */
    NO_REPEATS,    /* it looks for failures, and for calls that keep to the full path */
};

/*
 * A rule has one state for each process and one for the run, which start as zeros. Any function may be NULL. Uncounted
 * calls are not delivered. `conclude` and `conclude_run` free whatever their state points to.
 */
struct rule {
    size_t state_size, run_state_size;
    enum wanted_repeats repeats;
    void (*begin)(void *state, struct inquiry *inquiry);
    bool (*has_lead)(const void *state); /* after `begin`. Without one, the process gives it NO_REPEATS */
    void (*call)(void *state, struct inquiry *inquiry, const struct call *call); /* at its TRACE_BEGIN */
    void (*activity)(void *state, struct inquiry *inquiry, const struct activity *activity);
    void (*sample)(void *state, struct inquiry *inquiry, int64_t ns); /* of Python, at inquiry->host_site */
    void (*conclude)(void *state, struct inquiry *inquiry, void *run_state);
    void (*conclude_run)(void *run_state, const struct analysis *analysis, struct findings *findings);
};

#define RULE(name) extern const struct rule name##_rule;
#include "tools/diagnose/rules.def"
#undef RULE
