/* Where a kernel's parameters may hold pointers. */
#pragma once

#include "shim/record/observer.h"

enum {
    LARGEST_SEARCHED_PARAMETER = 256, /* larger structs are mostly arrays, with stale words in their unused part */
    UNKNOWN_OFFSET = UINT16_MAX,
};

enum parameter_sort {
    PARAMETER_POINTER,
    PARAMETER_WORD, /* of a type that is not known */
    PARAMETER_STRUCT,
};

/* A list ends with one of size 0. */
struct kernel_parameter {
    uint16_t size;
    uint16_t offset; /* in the buffer that `extra` can pass */
    uint8_t index, sort;
};

/* Of a launch that has returned. NULL if nothing is known of the kernel's parameters. */
const struct kernel_parameter *parameters_of_launch(const struct call *launch);
