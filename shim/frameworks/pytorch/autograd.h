/* Ties PyTorch's backward work to the forward site that caused it, by the numbers that autograd gives its nodes. */
#pragma once

#include "shim/bind/module.h"

/* `module` is libtorch_cpu. */
void autograd_hook(const struct module *module);

/* Whether the calling thread is in a node. Sets `forward_site`, to 0 if that is not known. */
bool autograd_is_in_backward(uint32_t *forward_site);

/* Gives the thread's newest node this site, unless it has one. Returns the one that it has, or 0 without a node. */
uint32_t autograd_note_forward(uint32_t site);

void autograd_after_fork(void);
