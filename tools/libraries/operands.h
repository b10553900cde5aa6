/* The buffers that a library's call works on, with the sizes that its other arguments imply. */
#pragma once

#include "tools/state/objects.h"

enum operand_kind {
    OPERAND_DATA,          /* in device memory */
    OPERAND_SCALAR,        /* on the host, and not recorded */
    OPERAND_INDICES,       /* its contents steer the memory accesses, and are not recorded */
    OPERAND_POINTERS,      /* a list of pointers, each to `each_bytes` of data */
    OPERAND_SEQ_LENGTHS,   /* a device's copy of the lengths in `descriptor` */
    OPERAND_RAMP,          /* indices of `each_bytes`, which `ramp` can stand in for */
    OPERAND_SPARSE_RESULT, /* an array with an element for each entry that the library has counted in a matrix */
};

/* Element i of `count` is base + min(i * times / over % modulo, most). */
struct ramp {
    int64_t count, base, times, over, modulo, most;
    const char *caveat;
};

struct operand {
    enum operand_kind kind;
    int parameter; /* that holds the pointer, or the descriptor that does */
    struct span name;
    uint64_t address;                /* never 0 */
    int64_t bytes, alignment;        /* -1 when unknown; the alignment is the least that the library needs */
    const struct object *descriptor; /* that gives its shape, or NULL */
    int64_t each_bytes;
    int64_t least_bytes; /* where `bytes` is unknown because a later call may add a batch; else 0 */
    struct ramp ramp;
    bool may_be_on_host;
    bool may_take_result; /* it is an OPERAND_SPARSE_RESULT if its matrix has been used before */
    bool stands_apart;    /* it needs more room than it had, and so shares no memory */
    bool is_freed_early;  /* later stages do without it */
    const char *asked_as; /* the output of an earlier stage that gives its size in bytes, or NULL */
};

/* `items` is released with free(). */
struct operands {
    struct operand *items;
    size_t count;
};

/* Use it at the call's TRACE_BEGIN. It has every pointer parameter that the shim does not read through. */
void operands_find(struct operands *operands, const struct objects *objects, const struct arguments *arguments);

/* The value of the parameter that gives a buffer's size by its name, as workSpaceSizeInBytes does, or -1. */
int64_t operand_stated_bytes(const struct arguments *arguments, int parameter);

/* A number that the call writes to the host. */
void operand_make_host_result(struct operand *operand);
/* `count` pivots that swap none of `rows` rows. */
void operand_make_pivots(struct operand *operand, int64_t rows, int64_t count, int64_t width);
void operand_make_pointers(struct operand *operand, int64_t count, int64_t each_bytes);
