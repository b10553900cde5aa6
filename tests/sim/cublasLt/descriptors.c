/* cuBLASLt's descriptors. They may live on the caller's stack, so attributes are packed into the opaque struct itself.
 */
#include "client/client.h"

#include <cublasLt.h>

/* A descriptor is a run of (attribute, size, value), ended by a size of 0. */
enum {
    HEADER = 2
};

static unsigned char *find(const void *descriptor, int attribute) {
    unsigned char *entry = (unsigned char *)descriptor;
    while (entry[1] && entry[0] != attribute)
        entry += HEADER + entry[1];
    return entry;
}

static cublasStatus_t set(void *descriptor, size_t capacity, int attribute, const void *value, size_t size) {
    if (!descriptor || !value || !size || size > sizeof(uint64_t))
        return CUBLAS_STATUS_INVALID_VALUE;
    unsigned char *entry = find(descriptor, attribute);
    if (entry[1] && entry[1] != size)
        return CUBLAS_STATUS_INVALID_VALUE;
    if (entry + HEADER + size + HEADER > (unsigned char *)descriptor + capacity)
        return CUBLAS_STATUS_NOT_SUPPORTED;
    entry[0] = attribute;
    entry[1] = size;
    memcpy(entry + HEADER, value, size);
    return CUBLAS_STATUS_SUCCESS;
}

/* An attribute that was never set reads as zeros. */
static cublasStatus_t get(const void *descriptor, int attribute, void *value, size_t size, size_t *written) {
    if (!descriptor)
        return CUBLAS_STATUS_INVALID_VALUE;
    const unsigned char *entry = find(descriptor, attribute);
    if (size && entry[1] && size != entry[1])
        return CUBLAS_STATUS_INVALID_VALUE;
    SET_OPTIONAL(written, entry[1] ? entry[1] : size);
    if (size)
        memcpy(memset(value, 0, size), entry + HEADER, entry[1]);
    return CUBLAS_STATUS_SUCCESS;
}

#define SET(descriptor, attribute, value) set(descriptor, sizeof *(descriptor), attribute, &(value), sizeof(value))

#define DESCRIPTOR(Kind, Attribute)                                                                               \
    cublasStatus_t Kind##Destroy(Kind##_t descriptor) {                                                           \
        SIM_CALL();                                                                                               \
        free(descriptor);                                                                                         \
        return CUBLAS_STATUS_SUCCESS;                                                                             \
    }                                                                                                             \
    cublasStatus_t Kind##SetAttribute(Kind##_t descriptor, Attribute attribute, const void *value, size_t size) { \
        SIM_CALL();                                                                                               \
        return set(descriptor, sizeof *descriptor, attribute, value, size);                                       \
    }                                                                                                             \
    cublasStatus_t Kind##GetAttribute(Kind##_t descriptor, Attribute attribute, void *value, size_t size,         \
                                      size_t *written) {                                                          \
        SIM_CALL();                                                                                               \
        return get(descriptor, attribute, value, size, written);                                                  \
    }

DESCRIPTOR(cublasLtMatrixLayout, cublasLtMatrixLayoutAttribute_t)
DESCRIPTOR(cublasLtMatmulDesc, cublasLtMatmulDescAttributes_t)
DESCRIPTOR(cublasLtMatmulPreference, cublasLtMatmulPreferenceAttributes_t)

static cublasStatus_t init_layout(cublasLtMatrixLayout_t layout, cudaDataType type, uint64_t rows, uint64_t columns,
                                  int64_t leading) {
    const int32_t batch_count = 1;
    memset(layout, 0, sizeof *layout);
    TRY(SET(layout, CUBLASLT_MATRIX_LAYOUT_TYPE, type));
    TRY(SET(layout, CUBLASLT_MATRIX_LAYOUT_ROWS, rows));
    TRY(SET(layout, CUBLASLT_MATRIX_LAYOUT_COLS, columns));
    TRY(SET(layout, CUBLASLT_MATRIX_LAYOUT_LD, leading));
    return SET(layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, batch_count);
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t *layout, cudaDataType type, uint64_t rows,
                                          uint64_t columns, int64_t leading) {
    SIM_CALL();
    *layout = sim_allocate(sizeof **layout);
    return init_layout(*layout, type, rows, columns, leading);
}

cublasStatus_t cublasLtMatrixLayoutInit_internal(cublasLtMatrixLayout_t layout, size_t size, cudaDataType type,
                                                 uint64_t rows, uint64_t columns, int64_t leading) {
    SIM_CALL();
    return init_layout(layout, type, rows, columns, leading);
}

static cublasStatus_t init_operation(cublasLtMatmulDesc_t operation, cublasComputeType_t compute_type,
                                     cudaDataType_t scale_type) {
    const cublasLtEpilogue_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
    memset(operation, 0, sizeof *operation);
    TRY(SET(operation, CUBLASLT_MATMUL_DESC_COMPUTE_TYPE, compute_type));
    TRY(SET(operation, CUBLASLT_MATMUL_DESC_SCALE_TYPE, scale_type));
    return SET(operation, CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue);
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t *operation, cublasComputeType_t compute_type,
                                        cudaDataType_t scale_type) {
    SIM_CALL();
    *operation = sim_allocate(sizeof **operation);
    return init_operation(*operation, compute_type, scale_type);
}

cublasStatus_t cublasLtMatmulDescInit_internal(cublasLtMatmulDesc_t operation, size_t size,
                                               cublasComputeType_t compute_type, cudaDataType_t scale_type) {
    SIM_CALL();
    return init_operation(operation, compute_type, scale_type);
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t *preference) {
    SIM_CALL();
    *preference = sim_allocate(sizeof **preference);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulPreferenceInit_internal(cublasLtMatmulPreference_t preference, size_t size) {
    SIM_CALL();
    memset(preference, 0, sizeof *preference);
    return CUBLAS_STATUS_SUCCESS;
}
