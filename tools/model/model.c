#include "tools/model/model.h"

struct model *model_open(struct process *process) {
    struct model *model = allocate(sizeof *model);
    model->process = process;
    model->reader = reader_open(process);
    objects_init(&model->objects, process);
    return model;
}

void model_close(struct model *model) {
    objects_free(&model->objects);
    reader_close(model->reader);
    free(model);
}
