/* Why a call failed, in the library's own words. What the program can read of them stays the same. */
#pragma once

#include "shim/record/observer.h"

/* Inside a query, and before any other, since that could fail too. `earlier` failures were just like this one. */
void reasons_note(const struct call *call, uint64_t earlier);

/* From a library's callback, for the calls that are open on this thread. */
void reasons_offer(struct span text);
