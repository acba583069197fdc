// Stream-ordered allocation, and graphs with allocation nodes.
#include "driver.h"
#include "mempools.h"

static CUresult note_device(CUresult result, const CUmemoryPool *pool, CUdevice device) {
    struct budget *budget = NULL;
    if (result == CUDA_SUCCESS && (result = budget_of_device(device, &budget)) == CUDA_SUCCESS)
        mempools_note_pool(*pool, budget);
    return result;
}

static CUresult note_location(CUresult result, const CUmemoryPool *pool, const CUmemLocation *location) {
    if (result == CUDA_SUCCESS && location->type == CU_MEM_LOCATION_TYPE_DEVICE)
        return note_device(result, pool, location->id);
    if (result == CUDA_SUCCESS)
        mempools_note_pool(*pool, NULL);
    return result;
}

CUresult cuDeviceGetDefaultMemPool(CUmemoryPool *pool, CUdevice device) {
    return note_device(REAL(cuDeviceGetDefaultMemPool, pool, device), pool, device);
}

CUresult cuDeviceGetMemPool(CUmemoryPool *pool, CUdevice device) {
    return note_device(REAL(cuDeviceGetMemPool, pool, device), pool, device);
}

CUresult cuMemGetDefaultMemPool(CUmemoryPool *pool, CUmemLocation *location, CUmemAllocationType type) {
    return note_location(REAL(cuMemGetDefaultMemPool, pool, location, type), pool, location);
}

CUresult cuMemGetMemPool(CUmemoryPool *pool, CUmemLocation *location, CUmemAllocationType type) {
    return note_location(REAL(cuMemGetMemPool, pool, location, type), pool, location);
}

CUresult cuMemPoolCreate(CUmemoryPool *pool, const CUmemPoolProps *properties) {
    CUresult result = REAL(cuMemPoolCreate, pool, properties);
    return result == CUDA_SUCCESS ? note_location(result, pool, &properties->location) : result;
}

CUresult cuMemPoolDestroy(CUmemoryPool pool) {
    return mempools_destroy_pool(pool);
}

// Each variant of the calls is the plain one on the stream that it means.
static CUresult call_with_pool(const struct pool_allocation *allocation) {
    return REAL(cuMemAllocFromPoolAsync, allocation->pointer, allocation->bytes, allocation->pool, allocation->stream);
}

static CUresult call_with_current_pool(const struct pool_allocation *allocation) {
    return REAL(cuMemAllocAsync, allocation->pointer, allocation->bytes, allocation->stream);
}

// The memory comes from the current pool of the stream's GPU.
static CUresult allocate_on_stream(CUdeviceptr *pointer, size_t bytes, CUstream stream) {
    CUdevice device;
    CUmemoryPool pool = NULL;
    CUresult result = CUDA_SUCCESS;
    if (!is_capturing(stream)) {
        if (REAL(cuStreamGetDevice, stream, &device) != CUDA_SUCCESS)
            result = REAL(cuCtxGetDevice, &device);
        if (result == CUDA_SUCCESS)
            result = cuDeviceGetMemPool(&pool, device);
    }
    return result ? result : mempools_allocate(&(struct pool_allocation){call_with_current_pool, pointer, bytes, pool, stream});
}

CUresult cuMemAllocAsync(CUdeviceptr *pointer, size_t bytes, CUstream stream) {
    return allocate_on_stream(pointer, bytes, stream);
}

CUresult cuMemAllocAsync_ptsz(CUdeviceptr *pointer, size_t bytes, CUstream stream) {
    return allocate_on_stream(pointer, bytes, per_thread(stream));
}

CUresult cuMemAllocFromPoolAsync(CUdeviceptr *pointer, size_t bytes, CUmemoryPool pool, CUstream stream) {
    return pool ? mempools_allocate(&(struct pool_allocation){call_with_pool, pointer, bytes, pool, stream}) : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemAllocFromPoolAsync_ptsz(CUdeviceptr *pointer, size_t bytes, CUmemoryPool pool, CUstream stream) {
    return cuMemAllocFromPoolAsync(pointer, bytes, pool, per_thread(stream));
}

// Pools give memory back when they are trimmed, and at any synchronisation.
static CUresult refreshed(CUresult result) {
    mempools_after_release();
    return result;
}

CUresult cuMemPoolTrimTo(CUmemoryPool pool, size_t kept) {
    return refreshed(REAL(cuMemPoolTrimTo, pool, kept));
}

CUresult cuDeviceGraphMemTrim(CUdevice device) {
    return refreshed(REAL(cuDeviceGraphMemTrim, device));
}

CUresult cuCtxSynchronize(void) {
    return refreshed(REAL(cuCtxSynchronize));
}

CUresult cuCtxSynchronize_v2(CUcontext context) {
    return refreshed(REAL(cuCtxSynchronize_v2, context));
}

CUresult cuStreamSynchronize(CUstream stream) {
    return refreshed(REAL(cuStreamSynchronize, stream));
}

CUresult cuStreamSynchronize_ptsz(CUstream stream) {
    return refreshed(REAL(cuStreamSynchronize_ptsz, stream));
}

CUresult cuEventSynchronize(CUevent event) {
    return refreshed(REAL(cuEventSynchronize, event));
}

CUresult cuGraphAddMemAllocNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *before, size_t count,
                                CUDA_MEM_ALLOC_NODE_PARAMS *parameters) {
    mempools_expect_graphs();
    return REAL(cuGraphAddMemAllocNode, node, graph, before, count, parameters);
}

static void note_node(const CUgraphNodeParams *parameters) {
    if (parameters && parameters->type == CU_GRAPH_NODE_TYPE_MEM_ALLOC)
        mempools_expect_graphs();
}

CUresult cuGraphAddNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *before, size_t count, CUgraphNodeParams *parameters) {
    note_node(parameters);
    return REAL(cuGraphAddNode, node, graph, before, count, parameters);
}

CUresult cuGraphAddNode_v2(CUgraphNode *node, CUgraph graph, const CUgraphNode *before, const CUgraphEdgeData *edges,
                           size_t count, CUgraphNodeParams *parameters) {
    note_node(parameters);
    return REAL(cuGraphAddNode_v2, node, graph, before, edges, count, parameters);
}

CUresult cuGraphUpload(CUgraphExec graph, CUstream stream) {
    CUresult result = mempools_upload_graph(graph, stream);
    return result == CUDA_SUCCESS ? REAL(cuGraphUpload, graph, stream) : result;
}

CUresult cuGraphUpload_ptsz(CUgraphExec graph, CUstream stream) {
    return cuGraphUpload(graph, per_thread(stream));
}
