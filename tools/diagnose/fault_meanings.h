/* What a kernel's assertion, or the driver's Xid, usually means. */
#pragma once

#include "tools/diagnose/inquiry.h"

enum {
    STATUS_ASSERT = 710
};

/* Advice for a kernel that is known to check its input, by its mangled name. Otherwise NULL. */
const char *assertion_meaning(const char *kernel);

/* Adds those of a device, or of all for -1. Returns whether one points to the hardware. */
bool finding_add_xids(const struct inquiry *inquiry, struct finding *finding, int device);
