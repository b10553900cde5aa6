/* Which devices the program has let reach another's memory. */
#pragma once

#include "shim/device/holdings.h"
#include "shim/record/observer.h"

extern const struct observer peer_observer;

/* Where it cannot tell one pool or mapping from another, it says yes. */
bool peers_may_reach(int device, const struct holding *memory);
