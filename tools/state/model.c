#include "tools/state/model.h"

struct model *model_open(struct process *process) {
    struct model *model = allocate(sizeof *model);
    model->process = process;
    model->reader = reader_open(process);
    dropped_find(&model->dropped, process);
    objects_init(&model->objects, process);
    model->objects.doubts = doubts_new(process, &model->dropped);
    return model;
}

void model_close(struct model *model) {
    doubts_free(model->objects.doubts);
    objects_free(&model->objects);
    dropped_free(&model->dropped);
    reader_close(model->reader);
    free(model);
}
