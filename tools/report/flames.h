/* The tree of stacks that the report's flame graph is drawn from. */
#pragma once

#include "tools/analysis/lines.h"
#include "tools/render/json.h"

/* A list of frames, each after its caller. A small one is left to its caller, so that the list stays short. */
void flames_write(struct json *json, const char *key, const struct lines *lines);

/* The same for the tree of layers, with like ones folded, and beside the models what each phase did outside them. */
void layer_flames_write(struct json *json, const char *key, const struct layer_costs *layers);
