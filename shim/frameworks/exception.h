/* Notes the exception that ends a Python program. */
#pragma once

#include "shim/bind/module.h"

void exception_see_object(struct module *module);
