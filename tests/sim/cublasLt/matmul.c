/* cuBLASLt's handle, its one heuristic, and matmul. */
#include "client/client.h"

#include <cublasLt.h>

enum {
    HEURISTIC_ALGORITHM = 21,
    HEURISTIC_TILE = CUBLASLT_MATMUL_TILE_128x128,
    HEURISTIC_WORKSPACE = 1024
};

cublasStatus_t cublasLtCreate(cublasLtHandle_t *handle) {
    SIM_CALL();
    struct client_handle *created = client_handle_create();
    if (!created)
        return CUBLAS_STATUS_NOT_INITIALIZED;
    *handle = (cublasLtHandle_t)created;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) {
    SIM_CALL();
    if (!client_handle_is_valid((struct client_handle *)handle))
        return CUBLAS_STATUS_NOT_INITIALIZED;
    client_handle_destroy((struct client_handle *)handle);
    return CUBLAS_STATUS_SUCCESS;
}

size_t cublasLtGetVersion(void) {
    SIM_COUNT();
    return CUBLAS_VERSION;
}

size_t cublasLtGetCudartVersion(void) {
    SIM_COUNT();
    return CUDA_VERSION;
}

cublasStatus_t cublasLtGetProperty(libraryPropertyType type, int *value) {
    SIM_CALL();
    *value = type == MAJOR_VERSION ? CUBLAS_VER_MAJOR : type == MINOR_VERSION ? CUBLAS_VER_MINOR : CUBLAS_VER_PATCH;
    return CUBLAS_STATUS_SUCCESS;
}

const char *cublasLtGetStatusName(cublasStatus_t status) {
    SIM_COUNT();
    return status_text(status);
}

const char *cublasLtGetStatusString(cublasStatus_t status) {
    SIM_COUNT();
    return status_text(status);
}

/* An algorithm holds its attributes as 32-bit words, in the order of their numbers. */
static cublasLtMatmulAlgo_t make_algorithm(uint32_t id, uint32_t tile) {
    const uint32_t words[16] = {
        [CUBLASLT_ALGO_CONFIG_ID] = id, [CUBLASLT_ALGO_CONFIG_TILE_ID] = tile, [CUBLASLT_ALGO_CONFIG_SPLITK_NUM] = 1};
    cublasLtMatmulAlgo_t algorithm;
    memcpy(&algorithm, words, sizeof algorithm);
    return algorithm;
}

static size_t config_size(cublasLtMatmulAlgoConfigAttributes_t attribute) {
    if (attribute > CUBLASLT_ALGO_CONFIG_CLUSTER_SHAPE_ID)
        return 0;
    return attribute >= CUBLASLT_ALGO_CONFIG_INNER_SHAPE_ID ? sizeof(uint16_t) : sizeof(uint32_t);
}

cublasStatus_t cublasLtMatmulAlgoConfigGetAttribute(const cublasLtMatmulAlgo_t *algorithm,
                                                    cublasLtMatmulAlgoConfigAttributes_t attribute, void *value,
                                                    size_t size, size_t *written) {
    SIM_CALL();
    if (!config_size(attribute) || (size && size != config_size(attribute)))
        return CUBLAS_STATUS_INVALID_VALUE;
    SET_OPTIONAL(written, config_size(attribute));
    if (size)
        memcpy(value, (const uint32_t *)algorithm + attribute, size);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulAlgoConfigSetAttribute(cublasLtMatmulAlgo_t *algorithm,
                                                    cublasLtMatmulAlgoConfigAttributes_t attribute, const void *value,
                                                    size_t size) {
    SIM_CALL();
    if (!size || size != config_size(attribute))
        return CUBLAS_STATUS_INVALID_VALUE;
    memcpy((uint32_t *)algorithm + attribute, value, size);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulAlgoInit(cublasLtHandle_t handle, cublasComputeType_t compute_type,
                                      cudaDataType_t scale_type, cudaDataType_t a_type, cudaDataType_t b_type,
                                      cudaDataType_t c_type, cudaDataType_t d_type, int id,
                                      cublasLtMatmulAlgo_t *algorithm) {
    SIM_CALL();
    *algorithm = make_algorithm(id, CUBLASLT_MATMUL_TILE_UNDEFINED);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulAlgoCheck(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation,
                                       cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b, cublasLtMatrixLayout_t c,
                                       cublasLtMatrixLayout_t d, const cublasLtMatmulAlgo_t *algorithm,
                                       cublasLtMatmulHeuristicResult_t *result) {
    SIM_CALL();
    *result =
        (cublasLtMatmulHeuristicResult_t){.algo = *algorithm, .workspaceSize = HEURISTIC_WORKSPACE, .wavesCount = 1};
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t preference, int requested,
                                              cublasLtMatmulHeuristicResult_t results[], int *returned) {
    SIM_CALL();
    if (requested < 1)
        return CUBLAS_STATUS_INVALID_VALUE;
    results[0] = (cublasLtMatmulHeuristicResult_t){.algo = make_algorithm(HEURISTIC_ALGORITHM, HEURISTIC_TILE),
                                                   .workspaceSize = HEURISTIC_WORKSPACE,
                                                   .wavesCount = 1};
    *returned = 1;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation, const void *alpha, const void *a,
                              cublasLtMatrixLayout_t a_layout, const void *b, cublasLtMatrixLayout_t b_layout,
                              const void *beta, const void *c, cublasLtMatrixLayout_t c_layout, void *d,
                              cublasLtMatrixLayout_t d_layout, const cublasLtMatmulAlgo_t *algorithm, void *workspace,
                              size_t workspace_size, cudaStream_t stream) {
    SIM_CALL();
    if (!client_handle_is_valid((struct client_handle *)handle))
        return CUBLAS_STATUS_NOT_INITIALIZED;
    if (!operation || !a_layout || !b_layout || !c_layout || !d_layout || !alpha || !beta || !a || !b || !d)
        return CUBLAS_STATUS_INVALID_VALUE;
    return client_launch(stream, __func__) ? CUBLAS_STATUS_EXECUTION_FAILED : CUBLAS_STATUS_SUCCESS;
}
