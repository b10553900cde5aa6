#include "tools/state/model.h"

static const struct interval no_gap = {INT64_MAX, INT64_MAX};

static struct interval find_gap(const struct model *model) {
    struct interval dropped = model->dropped.period;
    int64_t start_ns = reader_start_ns(model->reader);
    if (start_ns != INT64_MIN)
        return (struct interval){INT64_MIN, start_ns > dropped.end_ns ? start_ns : dropped.end_ns};
    return dropped.end_ns != INT64_MIN ? dropped : no_gap;
}

struct model *model_open(struct process *process) {
    struct model *model = allocate(sizeof *model);
    model->process = process;
    model->reader = reader_open(process);
    dropped_find(&model->dropped, process);
    model->gap = find_gap(model);
    objects_init(&model->objects, process,
                 trace_file_has(&process->file, QUIRK_RESTATES_DROPPED) ? no_gap : model->gap);
    if (process->window.is_set)
        reader_skim(model->reader, process->window,
                    process->window.numbers_steps && !process->window.numbered ? TRAITS_OF_BEATS : 0);
    return model;
}

void model_close(struct model *model) {
    objects_free(&model->objects);
    dropped_free(&model->dropped);
    reader_close(model->reader);
    free(model);
}
