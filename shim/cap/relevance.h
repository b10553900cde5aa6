/* Decides which dropped calls still matter. It knows handles and which refers to which, never what they mean. */
#pragma once

#include "shim/cap/survivor.h"

/* It stays with its call from one walk to the next. */
struct verdict {
    bool kept;
    bool follows_unseen_creation; /* a destruction that comes after another of its handle, with no creation between */
    bool is_superseded; /* its address has been used again, and it only waits for its allocation or its free */
};

/* A walk judges calls from the newest to the oldest. Until it ends, it may change the verdicts that it has given. */
void relevance_begin(size_t call_count);
void relevance_judge(const struct survivor *call, struct verdict *verdict);
void relevance_end(void);
