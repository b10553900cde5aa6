/* One event of torch.profiler's JSON, while its fields arrive, and the record that it becomes. */
#pragma once

#include "tools/base/text.h"
#include "tools/convert/import/recording.h"

/* The keys that matter, wherever they stand. The first are in the order of enum input. */
enum key {
    KEY_PHASE = INPUTS,
    KEY_CATEGORY,
    KEY_NAME,
    KEY_PID,
    KEY_TID,
    KEY_START,
    KEY_DURATION,
    KEY_CORRELATION,
    KEY_DEVICE,
    KEY_STREAM,
    KEY_BYTES,
    KEY_GRID,
    KEY_BLOCK,
    KEY_STACK,
    KEY_SEQUENCE,
    KEY_FORWARD_THREAD,
    KEY_LABEL, /* a name among the arguments */

    KEY_ID, /* of a device */
    KEY_MAJOR,
    KEY_MINOR,
    KEY_MEMORY,
    KEY_MULTIPROCESSORS,

    KEY_RANK, /* of the whole file */
    KEY_WORLD_SIZE,
    KEY_EPOCH,
    KEY_DRIVER,
    KEY_HOST,
    KEYS_WITH_VALUES,

    KEY_ARGUMENTS = KEYS_WITH_VALUES,
    KEY_EVENTS,
    KEY_DEVICES,
    KEY_JOB,
    KEY_OTHER,
};

/* The values of one object as text. A list is written as in "[[1,2],[]]". */
struct fields {
    struct text values[KEYS_WITH_VALUES];
};

enum key key_named(struct span name);
void fields_clear(struct fields *fields);
void fields_free(struct fields *fields);

/* Says whether it was an event of a kind that only PyTorch's profiler writes. */
bool torch_add_event(struct recording *recording, const struct fields *event);
void torch_add_device(struct recording *recording, const struct fields *device);
void torch_add_facts(struct recording *recording, const struct fields *file);
