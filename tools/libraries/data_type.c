#include "tools/libraries/data_type.h"

#include "tools/base/alloc.h"

enum {
    FIRST_COMPUTE_TYPE = 64
};

static const struct data_type cudnn_types[] = {
    {"fp32", 32},    {"fp64", 64},    {"fp16", 16},      {"int8", 8},         {"int32", 32},   {"int8x4", 8},
    {"uint8", 8},    {"uint8x4", 8},  {"int8x32", 8},    {"bf16", 16},        {"int64", 64},   {"bool", 1},
    {"fp8_e4m3", 8}, {"fp8_e5m2", 8}, {"fp32_fast", 32}, {"fp8_e8m0", 8},     {"fp4_e2m1", 4}, {"int4", 4},
    {"uint4", 4},    {"uint32", 32},  {"complex64", 64}, {"complex128", 128}, {"bool8", 8},    {"fp8_e5m3", 8},
};

static const struct data_type cuda_types[] = {
    {"fp32", 32},      {"fp64", 64},    {"fp16", 16},    {"int8", 8},      {"complex64", 64}, {"complex128", 128},
    {"complex32", 32}, {"cint8", 16},   {"uint8", 8},    {"cuint8", 16},   {"int32", 32},     {"cint32", 64},
    {"uint32", 32},    {"cuint32", 64}, {"bf16", 16},    {"cbf16", 32},    {"int4", 4},       {"cint4", 8},
    {"uint4", 4},      {"cuint4", 8},   {"int16", 16},   {"cint16", 32},   {"uint16", 16},    {"cuint16", 32},
    {"int64", 64},     {"cint64", 128}, {"uint64", 64},  {"cuint64", 128}, {"fp8_e4m3", 8},   {"fp8_e5m2", 8},
    {"fp8_e8m0", 8},   {"fp6_e2m3", 6}, {"fp6_e3m2", 6}, {"fp4_e2m1", 4},  {"fp8_e5m3", 8},
};

static const struct data_type nccl_types[] = {
    {"int8", 8},  {"uint8", 8}, {"int32", 32}, {"uint32", 32}, {"int64", 64},   {"uint64", 64},
    {"fp16", 16}, {"fp32", 32}, {"fp64", 64},  {"bf16", 16},   {"fp8_e4m3", 8}, {"fp8_e5m2", 8},
};

static const struct data_type compute_types[] = {
    {"fp16", 16},           {"fp16", 16},           {NULL, 0},    {NULL, 0},     {"fp32", 32},
    {"fp32", 32},           {"fp64", 64},           {"fp64", 64}, {"int32", 32}, {"int32", 32},
    {"fp32_fast_fp16", 32}, {"fp32_fast_bf16", 32}, {NULL, 0},    {"tf32", 32},  {"fp32_emulated", 32},
    {"fp64_emulated", 64},
};

static const struct data_type *pick(const struct data_type *types, size_t count, int64_t number) {
    return (uint64_t)number < count && types[number].name ? &types[number] : NULL;
}

const struct data_type *data_type_of_cudnn(int64_t number) {
    return pick(cudnn_types, COUNT_OF(cudnn_types), number);
}

const struct data_type *data_type_of_cuda(int64_t number) {
    return pick(cuda_types, COUNT_OF(cuda_types), number);
}

const struct data_type *data_type_of_nccl(int64_t number) {
    return pick(nccl_types, COUNT_OF(nccl_types), number);
}

const struct data_type *data_type_of_compute(int64_t number) {
    if (number < FIRST_COMPUTE_TYPE)
        return data_type_of_cuda(number);
    return pick(compute_types, COUNT_OF(compute_types), number - FIRST_COMPUTE_TYPE);
}

const struct data_type *data_type_of_letter(char letter) {
    return data_type_of_cuda(letter == 'S' ? 0 : letter == 'D' ? 1 : letter == 'C' ? 4 : letter == 'Z' ? 5 : -1);
}
