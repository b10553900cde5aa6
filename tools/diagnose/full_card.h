/* What `out-of-memory` says of those who held the card, and the fix that follows from the largest. */
#pragma once

#include "tools/diagnose/inquiry.h"

struct full_card {
    struct finding *finding;
    const struct process *process;
    const struct framework *framework; /* or NULL */
    const struct device *device;
    struct holders holders;
    int64_t request_bytes;       /* or -1 */
    const struct stack *request; /* or NULL */
    bool is_settled;             /* the fix stands, whoever else is on the card */
};

/* Lists the largest lines, layers and callers. */
void full_card_describe(const struct full_card *card);

/* Fails unless the request or the largest holder is a cache of past tokens. */
bool full_card_advise_on_kv_cache(const struct full_card *card);

/* For a device whose framework refused a tensor. */
void full_card_advise_on_tensors(const struct full_card *card, struct inquiry *inquiry);

/* For a request that is larger than the device. */
void full_card_advise_on_huge_request(const struct full_card *card);

/* Once all processes are read: opens the finding with the holders, and replaces its fix if they are outsiders. */
void full_card_finish(struct full_card *card, const struct analysis *analysis);
