/* Device times from CUPTI's activity records. */
#pragma once

#include "shim/record/thread.h"

struct cupti_news {
    void (*on_loss)(const char *reason); /* from any thread, if CUPTI stops by itself */
    void (*on_windows)(void);            /* its first stretch is over */
};
bool cupti_start(struct thread *thread, struct cupti_news news, struct text *reason);

/* Work has been submitted. If that goes on and no record comes, something else has taken them. */
void cupti_expect_records(uint64_t calls);

void cupti_flush(void);

/* Also the records of work that has not ended, which then never gets its time. */
void cupti_flush_unfinished(void);

/* Leaves CUPTI to another client. Returns whether it was running. */
bool cupti_stop(void);

/* The last flush, for which it waits only so long. */
void cupti_finish(void);
