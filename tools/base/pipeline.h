/* Works on many items on all cores, while the caller's thread prepares and finishes them in their order. */
#pragma once

#include <stddef.h>

struct pipeline {
    size_t count;
    void *context;
    void *(*prepare)(void *context, size_t index); /* only a few items ahead, which bounds the memory */
    void (*work)(void *item);                      /* on another thread */
    void (*finish)(void *context, void *item);
};

void pipeline_run(const struct pipeline *pipeline);
