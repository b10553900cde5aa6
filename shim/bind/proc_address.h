#pragma once

#include "shim/record/observer.h"

/* Swaps the pointers that cuGetProcAddress and cudaGetDriverEntryPoint hand out. */
extern const struct observer proc_address_observer;
