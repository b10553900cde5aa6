/* The probe of the driver and the devices: a second gputrace, with the shim in it. It needs no Python. */
#pragma once

#include "tools/doctor/probe.h"

struct probe driver_probe(const struct probe_place *place);

/* In that second gputrace, does its work and exits. In any other, returns. */
void driver_probe_if_asked(void);
