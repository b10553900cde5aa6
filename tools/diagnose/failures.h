/* The calls that failed in one process, as the program saw them: one entry for each function and status. */
#pragma once

#include "tools/diagnose/quoted_call.h"
#include "tools/libraries/suspects.h"
#include "tools/libraries/symptoms.h"

struct failure {
    const struct function *function;
    int64_t status;
    char *status_name; /* its number when it has no name */
    const struct status_meaning *meaning;
    unsigned symptoms; /* its own, and those of the calls that failed inside it */
    uint64_t count;
    int64_t first_ns, last_ns;
    struct quoted_call call;  /* the last of the first few; for an allocation, or with a reason, a later one */
    struct quoted_call inner; /* the last call that failed inside that one */
    const struct status_meaning *inner_meaning;
    struct suspects suspects;     /* among the arguments of `call` */
    const struct note *note;      /* what the shim saw of the device then, or NULL */
    const struct note *code_note; /* one of it or of a call inside it that has architectures, or NULL */
    bool is_question;             /* healthy programs try this call to see whether it works */
    bool succeeded_later;         /* the same function did */
    bool is_explained;            /* by a finding */
};

struct failures {
    VECTOR(struct failure *) all; /* by their first time */
    struct map by_key;
    struct failure *latest;   /* whose suspects were found last, or NULL */
    int64_t *last_success_ns; /* by function->index */
};

void failures_init(struct failures *failures, const struct catalog *catalog);
void failures_add_failed_call(struct failures *failures, const struct model *model, const struct call *call);
void failures_finish(struct failures *failures);
void failures_free(struct failures *failures);

static inline void failures_add_call(struct failures *failures, const struct model *model, const struct call *call) {
    if (failures->latest)
        suspects_add_meanwhile(&failures->latest->suspects, call);
    if (call->failed)
        failures_add_failed_call(failures, model, call);
    else if (!call->depth && call->outcome == CALL_RETURNED)
        failures->last_success_ns[call->function->index] = call->start_ns;
}

/* The entry that counts a failed call of the application, or NULL. */
struct failure *failures_of_call(const struct failures *failures, const struct call *call);

/* The first that has one of the symptoms and is not explained yet, or NULL. */
struct failure *failures_find(const struct failures *failures, unsigned symptoms);

/* Marks those that have one of the symptoms and last happened at or after a time. */
void failures_explain(struct failures *failures, unsigned symptoms, int64_t since_ns);

/* The name of a call's status, or else its number. To be freed. */
char *call_status_name(const struct call *call);

/* Whether a call of the process may have failed with one of the symptoms. The table of a long run tells beforehand. */
bool process_may_have_failed(const struct process *process, unsigned symptoms);
