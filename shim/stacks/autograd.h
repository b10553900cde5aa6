/* Ties PyTorch's backward work to the forward line that caused it, by the numbers that autograd gives its nodes. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Whether the calling thread is in a node. Sets `forward_site` if that is known. */
bool autograd_is_in_backward(uint32_t *forward_site);

void autograd_note_forward(uint32_t site);

void autograd_after_fork(void);
