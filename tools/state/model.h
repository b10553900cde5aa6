/*
 * One pass over a process, which keeps the state of its objects up to date:
 *
 *     struct model *model = model_open(process);
 *     for (const struct trace_event *event; (event = model_next(model));)
 *         ...
 *     model_close(model);
 *
 * At a TRACE_BEGIN the objects are as the call found them, and at a TRACE_END as it left them. For totals, operations
 * and memory as well, observe a whole run through analysis.h.
 */
#pragma once

#include "tools/state/dropped.h"
#include "tools/state/objects.h"
#include "tools/trace/reader.h"

struct model {
    struct process *process;
    struct dropped dropped;
    struct interval gap; /* in which calls were dropped or skipped. Empty, at INT64_MAX, if none were */
    struct objects objects;
    struct reader *reader;
    const struct call *destroying; /* has been delivered, and takes effect before the next event */
};

struct model *model_open(struct process *process);
void model_close(struct model *model);

static inline const struct trace_event *model_next(struct model *model) {
    if (model->destroying) {
        objects_begin_call(&model->objects, model->destroying);
        model->destroying = NULL;
    }
    model->objects.setter = NULL;
    const struct trace_event *event = reader_next(model->reader);
    if (event && event->kind == TRACE_END && event->call->function->role != ROLE_NONE)
        objects_end_call(&model->objects, event->call);
    else if (event && event->kind == TRACE_BEGIN && event->call->function->role == ROLE_DESTROY)
        model->destroying = event->call;
    return event;
}
