/* Launching kernels, graphs and host functions. */
#include "cuda/driver.h"

static CUresult launch(CUfunction function, const CUlaunchConfig *config) {
    if (!function)
        return CUDA_ERROR_INVALID_HANDLE;
    const uint64_t threads = (uint64_t)config->blockDimX * config->blockDimY * config->blockDimZ;
    if (!config->gridDimX || !config->gridDimY || !config->gridDimZ || !threads || threads > 1024)
        return CUDA_ERROR_INVALID_VALUE;
    struct sim_work work = {
        .kind = SIM_KERNEL,
        .function = function,
        .name = function->name,
        .grid = {config->gridDimX, config->gridDimY, config->gridDimZ},
        .block = {config->blockDimX, config->blockDimY, config->blockDimZ},
        .shared_bytes = config->sharedMemBytes,
        .duration = function->duration,
    };
    return work_submit(explicit_stream(config->hStream), &work, 1);
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                        unsigned block_y, unsigned block_z, unsigned shared_bytes, CUstream stream, void **parameters,
                        void **extra) {
    SIM_CALL();
    return launch(function,
                  &(CUlaunchConfig){grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes, stream, NULL, 0});
}

CUresult cuLaunchCooperativeKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                                   unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                                   CUstream stream, void **parameters) {
    SIM_CALL();
    return launch(function,
                  &(CUlaunchConfig){grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes, stream, NULL, 0});
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction function, void **parameters, void **extra) {
    SIM_CALL();
    return config ? launch(function, config) : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
    SIM_CALL();
    const struct CUgraph_st *graph = (CUgraph)executable;
    if (!graph)
        return CUDA_ERROR_INVALID_VALUE;
    struct sim_work *work = sim_allocate(graph->node_count * sizeof *work);
    for (size_t i = 0; i < graph->node_count; i++)
        work[i] = graph->nodes[i];
    const CUresult status = work_submit(explicit_stream(stream), work, graph->node_count);
    free(work);
    return status;
}

/* The function runs on the caller's thread, once the stream has reached it. */
CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void *data) {
    SIM_CALL();
    TRY(stream_synchronize(explicit_stream(stream)));
    SIM_CALL_BACK("cuda-call-in-host-function", function(data));
    return CUDA_SUCCESS;
}
