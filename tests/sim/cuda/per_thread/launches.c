/* Launching kernels, graphs and host functions. */
#include "cuda/graph.h"

#include <cupti.h>

/* It is new in CUDA 13, so the headers of 12 do not rename it. */
#ifdef CUDA_API_PER_THREAD_DEFAULT_STREAM
#define cuLaunchHostFunc_v2 cuLaunchHostFunc_v2_ptsz
#endif

static CUresult launch(CUfunction function, const CUlaunchConfig *config, void **arguments, const void *parameters) {
    struct sim_work work;
    TRY(kernel_work(function, config, arguments, &work));
    return work_submit(explicit_stream(config->hStream), &work, 1, parameters);
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                        unsigned block_y, unsigned block_z, unsigned shared_bytes, CUstream stream, void **arguments,
                        void **extra) {
    API_CALL();
    const CUlaunchConfig config = {grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes, stream, NULL, 0};
    return launch(function, &config, arguments,
                  &(cuLaunchKernel_params){function, grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes,
                                           stream, arguments, extra});
}

CUresult cuLaunchCooperativeKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                                   unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                                   CUstream stream, void **arguments) {
    API_CALL();
    const CUlaunchConfig config = {grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes, stream, NULL, 0};
    return launch(function, &config, arguments,
                  &(cuLaunchCooperativeKernel_params){function, grid_x, grid_y, grid_z, block_x, block_y, block_z,
                                                      shared_bytes, stream, arguments});
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction function, void **arguments, void **extra) {
    API_CALL();
    REQUIRE(config);
    return launch(function, config, arguments, &(cuLaunchKernelEx_params){config, function, arguments, extra});
}

CUresult cuGraphInstantiateWithParams(CUgraphExec *executable, CUgraph graph, CUDA_GRAPH_INSTANTIATE_PARAMS *options) {
    GRAPH_CALL();
    TRY(context_check());
    REQUIRE(options);
    const CUresult status = executable_create(executable, graph);
    options->hErrNode_out = NULL;
    options->result_out = status ? CUDA_GRAPH_INSTANTIATE_ERROR : CUDA_GRAPH_INSTANTIATE_SUCCESS;
    return status;
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
    API_CALL();
    REQUIRE(executable);
    size_t count;
    struct sim_work *work = executable_work(executable, &count);
    const CUresult status =
        work_submit(explicit_stream(stream), work, count, &(cuGraphLaunch_params){executable, stream});
    free(work);
    return status;
}

static CUresult call_on_host(CUstream stream, CUhostFn function, void *data, unsigned waiting_mode) {
    const struct {
        cuLaunchHostFunc_params first_form;
        unsigned waiting_mode;
    } parameters = {{stream, function, data}, waiting_mode};
    struct sim_work work;
    TRY(host_work(function, data, &work));
    return work_submit(explicit_stream(stream), &work, 1, &parameters);
}

CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void *data) {
    API_CALL();
    return call_on_host(stream, function, data, 0);
}

CUresult cuLaunchHostFunc_v2(CUstream stream, CUhostFn function, void *data, unsigned waiting_mode) {
    API_CALL();
    return call_on_host(stream, function, data, waiting_mode);
}
