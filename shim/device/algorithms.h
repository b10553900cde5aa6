/* What cuDNN and cuBLASLt chose. No call of the program's need ever show it, so the shim asks. */
#pragma once

#include "shim/record/observer.h"

extern const struct observer plan_observer, lt_algorithm_observer;

void algorithms_after_fork(void);
