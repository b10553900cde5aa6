/*
 * Tells the layers of one pass through a model from the steps of a loop, where the rule for steps has taken them for
 * such. Memory rises from layer to layer in every healthy forward pass.
 *
 * Between two steps a loop does something of its own: it makes or copies a batch, computes a loss, or waits. So these
 * are layers if, in a framework, nearly every turn stays inside the same call of a model, or only builds one. A native
 * program shows no models: there the turns have no wait or copy in them, and other kernels came before the first.
 */
#pragma once

#include "tools/diagnose/inquiry.h"

/* All zeros is the start. */
struct one_pass {
    struct map callers;             /* by site: the stack that called the model, or what the work is instead */
    const void *caller;             /* of the latest work */
    uint64_t own_turns, last_own;   /* in which the loop did something of its own; the last is plus one */
    uint64_t rest_turns, last_rest; /* the same for waits and copies */
    bool has_prelude;
};

/* For a call that waits or gives a device work. */
void one_pass_add_call(struct one_pass *pass, const struct inquiry *inquiry, const struct call *call);

/* Gives the verdict, and frees it. */
bool one_pass_finish(struct one_pass *pass, const struct inquiry *inquiry);
