/* Finds and loads a CUPTI that fits the process. It is never unloaded. */
#pragma once

#include "shim/record/thread.h"

typedef void cupti_callback(void *data, int domain, uint32_t id, const void *details);
typedef void cupti_buffer_request(uint8_t **buffer, size_t *size, size_t *most_records);
typedef void cupti_buffer_completion(void *context, uint32_t stream, uint8_t *buffer, size_t size, size_t used);

/* clang-format off */
#define FOR_EACH_CUPTI_FUNCTION(X) \
    X(Subscribe, void **subscriber, cupti_callback *callback, void *data) \
    X(Unsubscribe, void *subscriber) \
    X(EnableCallback, uint32_t enable, void *subscriber, int domain, uint32_t id) \
    X(GetCallbackName, int domain, uint32_t id, const char **name) \
    X(GetVersion, uint32_t *version) \
    X(GetResultString, int status, const char **name) \
    X(ActivitySetAttribute, int attribute, size_t *size, void *value) \
    X(GetTimestamp, uint64_t *nanoseconds) \
    X(ActivityRegisterCallbacks, cupti_buffer_request *request, cupti_buffer_completion *completion) \
    X(ActivityEnable, int kind) \
    X(ActivityDisable, int kind) \
    X(ActivityFlushAll, uint32_t flags) \
    X(ActivityGetNextRecord, uint8_t *buffer, size_t used, uint8_t **record) \
    X(ActivityGetNumDroppedRecords, void *context, uint32_t stream, size_t *count)

#define CUPTI_POINTER(name, ...) int (*name)(__VA_ARGS__);
extern struct cupti { FOR_EACH_CUPTI_FUNCTION(CUPTI_POINTER) } cupti;
/* clang-format on */

/* Returns its major version, or 0 with the reason. */
unsigned cupti_load(struct thread *thread, struct text *reason);
