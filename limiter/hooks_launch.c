// The calls that start work on a GPU.
#include "driver.h"
#include "monitor.h"
#include "pacing.h"
#include "mempools.h"

static uint64_t shape_of(unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned threads) {
    return ((grid_x * UINT64_C(1000003) + grid_y) * 1000003 + grid_z) * 1000003 + threads;
}

#define LAUNCH(work, is_kernel, shape, stream, symbol, ...)        \
    if (!monitor_wants_launch())                                   \
        return REAL(symbol, __VA_ARGS__);                          \
    struct launch launch;                                          \
    pacing_before(&launch, work, is_kernel, shape, stream);        \
    CUresult result = REAL(symbol, __VA_ARGS__);                   \
    pacing_after(&launch, result);                                 \
    return result

#define LAUNCH_KERNEL(on, symbol, ...)                                                                  \
    LAUNCH(function, true, shape_of(grid_x, grid_y, grid_z, block_x * block_y * block_z), on, symbol, function, grid_x, \
           grid_y, grid_z, block_x, block_y, block_z, shared, stream, __VA_ARGS__)

#define LAUNCH_CONFIGURED(on, symbol)                                                                            \
    if (!config)                                                                                                 \
        return REAL(symbol, config, function, arguments, extra);                                                 \
    LAUNCH(function, true, shape_of(config->gridDimX, config->gridDimY, config->gridDimZ, config->blockDimX), on, symbol, \
           config, function, arguments, extra)

#define LAUNCH_GRAPH(on, symbol)                            \
    CUresult uploaded = mempools_upload_graph(graph, on);   \
    if (uploaded != CUDA_SUCCESS)                           \
        return uploaded;                                    \
    LAUNCH(graph, false, 0, on, symbol, graph, stream)

CUresult cuLaunchKernel(KERNEL_PARAMETERS, void **extra) {
    LAUNCH_KERNEL(stream, cuLaunchKernel, arguments, extra);
}

CUresult cuLaunchKernel_ptsz(KERNEL_PARAMETERS, void **extra) {
    LAUNCH_KERNEL(per_thread(stream), cuLaunchKernel_ptsz, arguments, extra);
}

CUresult cuLaunchCooperativeKernel(KERNEL_PARAMETERS) {
    LAUNCH_KERNEL(stream, cuLaunchCooperativeKernel, arguments);
}

CUresult cuLaunchCooperativeKernel_ptsz(KERNEL_PARAMETERS) {
    LAUNCH_KERNEL(per_thread(stream), cuLaunchCooperativeKernel_ptsz, arguments);
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction function, void **arguments, void **extra) {
    LAUNCH_CONFIGURED(config->hStream, cuLaunchKernelEx);
}

CUresult cuLaunchKernelEx_ptsz(const CUlaunchConfig *config, CUfunction function, void **arguments, void **extra) {
    LAUNCH_CONFIGURED(per_thread(config->hStream), cuLaunchKernelEx_ptsz);
}

CUresult cuGraphLaunch(CUgraphExec graph, CUstream stream) {
    LAUNCH_GRAPH(stream, cuGraphLaunch);
}

CUresult cuGraphLaunch_ptsz(CUgraphExec graph, CUstream stream) {
    LAUNCH_GRAPH(per_thread(stream), cuGraphLaunch_ptsz);
}

CUresult cuLaunch(CUfunction function) {
    LAUNCH(function, true, 0, NULL, cuLaunch, function);
}

CUresult cuLaunchGrid(CUfunction function, int width, int height) {
    LAUNCH(function, true, shape_of((unsigned)width, (unsigned)height, 1, 0), NULL, cuLaunchGrid, function, width, height);
}

CUresult cuLaunchGridAsync(CUfunction function, int width, int height, CUstream stream) {
    LAUNCH(function, true, shape_of((unsigned)width, (unsigned)height, 1, 0), stream, cuLaunchGridAsync, function, width, height, stream);
}
