/*
 * cuDNN's last error. Reading it clears it, so the shim keeps what it took and gives it to the program when that asks.
 * cuDNN's callback would be the other way, but a severity that was once turned on there cannot be turned off again.
 */
#pragma once

#include "shim/record/observer.h"

extern const struct observer cudnn_message_observer;

/* After every call that fails, so that an old message is never taken for a later failure's. */
void cudnn_message_take(const struct call *call, struct text *reason);
