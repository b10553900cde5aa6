/* What a diagnosis consists of. Every text may hold parts of a trace, and none is escaped. */
#pragma once

#include "tools/diagnose/quoted_call.h"

enum finding_kind {
#define KIND(name, id, blocks_gpu) FINDING_##name,
#include "tools/diagnose/kinds.def"
#undef KIND
    FINDING_KIND_COUNT
};

enum severity {
    SEVERITY_NOTE,
    SEVERITY_WARNING,
    SEVERITY_ERROR,
};

struct fix_step {
    char *text;
    bool is_command; /* for a shell, with whatever came from the trace quoted */
};

struct finding {
    enum finding_kind kind;
    enum severity severity;
    char *title; /* one sentence */
    VECTOR(char *) evidence;
    VECTOR(struct fix_step) fix;
    const struct process *process;   /* the first that has it, or NULL if it is about the whole run */
    const struct process *victim;    /* of a hang: the first to end of those that waited */
    size_t process_count;            /* that have one of this kind, and are not listed on their own */
    int64_t time_ns;                 /* -1 when it has no particular time */
    struct quoted_call call;         /* that shows it best, if any */
    const struct site *site;         /* the line to change, or NULL */
    const struct model_layer *layer; /* that the line ran in, or NULL */
    int64_t step, saving_ns;         /* where it began, and what the fix would gain; -1 when unknown */
    bool cites_failure;              /* one of the calls in its evidence failed */
    bool is_withdrawn;               /* by what a later process showed; gone after findings_finish */
};

struct findings {
    VECTOR(struct finding *) all;
};

const char *finding_id(const struct finding *finding);
const char *severity_name(enum severity severity);
bool finding_can_block_gpu(const struct finding *finding);
size_t findings_count(const struct findings *findings, enum severity severity);

/* Healthy programs try calls that fail, and get past them. */
bool findings_blame_a_failure(const struct findings *findings);

#define FORMAT_AT(position) __attribute__((format(printf, position, (position) + 1)))

struct finding *findings_add(struct findings *findings, enum finding_kind kind, enum severity severity,
                             const struct process *process);
void finding_title(struct finding *finding, const char *format, ...) FORMAT_AT(2);

/* Each ignores a line that the finding has already. Evidence that starts with spaces is an item of a list. */
void finding_evidence(struct finding *finding, const char *format, ...) FORMAT_AT(2);
void finding_advice(struct finding *finding, const char *format, ...) FORMAT_AT(2);
void finding_command(struct finding *finding, const char *format, ...) FORMAT_AT(2);

/* Evidence that goes before the rest. */
void finding_opening(struct finding *finding, const char *format, ...) FORMAT_AT(2);
void finding_drop_fix(struct finding *finding);

/* Adds the call as evidence. The first one also gives the finding its call, its time and its site. */
void finding_quote(struct finding *finding, const struct quoted_call *call);

/* Sorts by severity, causes and large savings first, and merges what several processes have in common. */
void findings_finish(struct findings *findings);
void findings_free(struct findings *findings);
