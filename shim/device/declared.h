/* What a kernel's mangled name says of its parameters. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum declared_sort {
    DECLARED_OTHER, /* a class or an enumeration */
    DECLARED_NUMBER,
    DECLARED_POINTER,
};

struct declared {
    uint8_t sort;
    uint8_t size; /* 0 where the name does not give it */
};

/* Returns how many of its first parameters it could read. The kernel has at least those. */
unsigned declared_parameters(const char *name, struct declared *parameters, unsigned most);
