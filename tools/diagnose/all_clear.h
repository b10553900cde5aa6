/* What goes with a diagnosis that found nothing: how busy the devices were, and what could not be judged. */
#pragma once

#include "tools/analysis/analysis.h"
#include "tools/diagnose/finding.h"

/* Adds a sentence or two, each after a space. Adds nothing if there is a warning or an error, or no work at all. */
void all_clear_add_text(struct text *text, const struct findings *findings, const struct analysis *analysis);
