/* What a fault's status and the driver's Xid usually mean. */
#pragma once

#include "tools/diagnose/inquiry.h"

enum {
    STATUS_ILLEGAL_ADDRESS = 700,
    STATUS_ASSERT = 710,
    STATUS_MISALIGNED = 716,
    STATUS_LAUNCH_FAILED = 719,
};

/* What to look for after a fault with this status of the driver's. */
const char *fault_advice(int status);

/* NVML's events cover the whole card, other processes included, so only one at the time of a failure explains it. */
struct xid_question {
    int device;        /* or -1 for all */
    int64_t clean_ns;  /* the start of the last wait that succeeded, or EVER */
    int64_t failed_ns; /* when the failure showed */
    bool is_programs;  /* its status leaves no doubt, as an assertion's does */
};

/* Adds them all as evidence. Returns whether the failure is the hardware's. */
bool finding_add_xids(const struct inquiry *inquiry, struct finding *finding, struct xid_question question);
