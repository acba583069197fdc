// Memory that the driver keeps in reserve for a process: in pools, and for
// graphs. It is charged at what the driver says is reserved, used or not.
#pragma once

#include "budget.h"

// Notes where a pool's memory is. budget is NULL where no limit applies.
void mempools_note_pool(CUmemoryPool pool, struct budget *budget);
CUresult mempools_destroy_pool(CUmemoryPool pool);

// The allocation from a pool that mempools_allocate guards.
struct pool_allocation {
    CUresult (*call)(const struct pool_allocation *allocation);
    CUdeviceptr *pointer;
    size_t bytes;
    CUmemoryPool pool;
    CUstream stream;
};

CUresult mempools_allocate(const struct pool_allocation *allocation);

// From now on, some graph has allocation nodes.
void mempools_expect_graphs(void);

// Has the driver map a graph's memory, and charges it, before the graph runs.
CUresult mempools_upload_graph(CUgraphExec graph, CUstream stream);

// Refunds what the driver has given back since. While another thread is busy with
// a pool, it leaves that for the next time.
void mempools_refresh(void);

// Call it where pools give memory back: after a trim or a synchronisation.
void mempools_after_release(void);

// Has the pools and graphs on a GPU give back what they don't use. Returns
// whether there are any.
bool mempools_trim(struct budget *budget);

// An allocation from a pool has been freed.
struct reserve;
void mempools_note_free(struct reserve *reserve);
