/* Turns the traces and the reports of probes into one list of findings. */
#pragma once

#include "tools/base/text.h"
#include "tools/diagnose/finding.h"
#include "tools/doctor/probe.h"

/* Not escaped: how the probe fared, in a few words. */
void probe_add_outcome(struct text *text, const struct probe *probe, const struct probe_place *place);

/* Adds what the rules of `diagnose` make of the probe's trace, and what no trace can show. */
void verdict_add(struct findings *findings, const struct probe_place *place, const struct probe *probe,
                 const char *subject);

/* Puts causes first. */
void verdict_finish(struct findings *findings, bool a_framework_works);
