/* Follows the allocator that hands out tensors from the memory which TensorFlow has taken at its start. */
#pragma once

#include "shim/bind/module.h"

void pool_hook(struct module *module);
void pool_after_fork(void);
