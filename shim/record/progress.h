/* Notes the run's totals ever more rarely, so that its charts go on through what the size cap drops. */
#pragma once

#include <stdint.h>

void progress_note_if_due(void);
/* What a pool of memory holds now. */
void progress_see_memory(unsigned pool, uint64_t bytes);
void progress_after_fork(void);
