/* Tells the shim the type of what Tensor.item(), float() and int() read. */
#pragma once

#include "shim/bind/module.h"

void items_find_functions(const struct module *module);
void items_hook(struct module *module);
