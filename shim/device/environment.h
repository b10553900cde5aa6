#pragma once

/* From now on, a change to a variable that CUDA reads only at its initialisation is noted. */
void environment_watch(void);
