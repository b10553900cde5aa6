/* What the host did while a device was idle. */
#pragma once

#include "tools/analysis/analysis.h"

/* Fills in `host` of every gap. A gap is known only after its calls have gone by, so this reads those again. */
void idle_gaps_explain(struct analysis *analysis);
