/* Remembers what was captured into each graph, and where, so that its kernels belong to those lines at each launch. */
#pragma once

#include "shim/record/observer.h"
#include "shim/timing/activity.h"

extern const struct observer graph_observer;

/* For each call of device work that has gone into a capture, the nested ones too. */
void graphs_add_captured(const struct call *call);

/* A number for the content of the graph that a call launches, or 0 if it was not captured. */
uint32_t graphs_find(const struct open_call *call);

/* Before a launch is counted whose kernels CUPTI does not see. Its kind gets a piece for each. */
void graphs_list_kernels(const struct open_call *call);

/* Gives a kernel of that graph the site of the call that was captured. From one thread at a time. */
struct captured_call graphs_attribute(uint32_t graph, struct activity_event *activity);
