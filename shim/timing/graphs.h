/* Remembers where the work of a graph was captured, so that its kernels belong to those lines at each launch. */
#pragma once

#include "shim/record/observer.h"
#include "shim/timing/activity.h"

extern const struct observer graph_observer;

/* For each call of device work that has gone into a capture. */
void graphs_add_captured(const struct call *call);

/* A number for the graph that a call launches, or 0 if it was not captured. */
uint32_t graphs_find(const struct open_call *call);

/* Gives a kernel of that graph the site of the call that was captured. From one thread at a time. */
void graphs_attribute(uint32_t graph, struct activity_event *activity);
