/* Listens to cuBLASLt's errors, until the program shows that it wants that log itself. */
#pragma once

#include "shim/record/observer.h"

extern const struct observer lt_logger_observer;

void lt_log_listen(const struct library *library);
