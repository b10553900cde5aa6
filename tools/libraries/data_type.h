/* Short names and sizes of the libraries' element types, whose numbers never change between releases. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct data_type {
    const char *name; /* such as "fp16" */
    unsigned bits;
};

/* NULL for a number that is not known. */
const struct data_type *data_type_of_cudnn(int64_t number);
const struct data_type *data_type_of_cuda(int64_t number);
const struct data_type *data_type_of_nccl(int64_t number);

/* The precision of a cublasComputeType_t, such as "tf32". Older cuBLAS passes a cudaDataType instead. */
const struct data_type *data_type_of_compute(int64_t number);

static inline bool data_type_is_complex(const struct data_type *type) {
    return type->name[0] == 'c';
}

/* By BLAS's S, D, C and Z, or NULL. */
const struct data_type *data_type_of_letter(char letter);
