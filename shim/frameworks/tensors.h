/* Keeps the totals of a framework's tensors by site, holder and layer. The trace has nothing of any one tensor. */
#pragma once

#include "shim/record/observer.h"
#include "shim/stacks/site.h"

/* What the framework's allocator has just done. */
struct tensor_event {
    unsigned device;
    uintptr_t address;
    uint64_t bytes;
    uint64_t live_bytes, pool_bytes; /* its own totals for the device, afterwards */
};

/* These three may be called from any thread. */
void tensors_note_made(const struct tensor_event *event);
void tensors_note_freed(const struct tensor_event *event);
void tensors_note_refused(const struct tensor_event *event);

/* For an allocator that only tells sums: what a site holds changes by `bytes`, in an unknown number of tensors. */
void tensors_note_change(const struct tensor_event *event, uint32_t site, enum holder holder, int64_t bytes);
void tensors_note_refused_at(const struct tensor_event *event, uint32_t site);

extern const struct observer workspace_observer;

/* It blocks no signal. Fails in a child whose fork went unseen, where the holder is gone. */
bool tensors_lock(bool *is_locked);

void tensors_after_fork(void);
