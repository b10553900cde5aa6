/* What the driver's Xid usually means. */
#pragma once

#include "tools/diagnose/inquiry.h"

enum {
    STATUS_ASSERT = 710
};

/* NVML's events cover the whole card, other processes included, so only one at the time of a failure explains it. */
struct xid_question {
    int device;        /* or -1 for all */
    int64_t clean_ns;  /* the start of the last wait that succeeded, or EVER */
    int64_t failed_ns; /* when the failure showed */
    bool is_programs;  /* its status leaves no doubt, as an assertion's does */
};

/* Adds them all as evidence. Returns whether the failure is the hardware's. */
bool finding_add_xids(const struct inquiry *inquiry, struct finding *finding, struct xid_question question);
