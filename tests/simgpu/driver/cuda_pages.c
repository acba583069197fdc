// libcuda.so.1: pages, and the small allocations that share one. Each goes in
// the first gap that is large enough, and a page is free with its last block.
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "cuda.h"
#include "memory.h"
#include "shared.h"

enum { BLOCKS = GPU_PAGE_SIZE / BLOCK_SIZE };

struct page {
    struct page *next;
    CUcontext context;
    const struct sim_gpu *gpu;
    bool managed;
    void *mapping;
    CUdeviceptr start;
    // No gap is as long as too_long, and none starts before first_free.
    size_t used, too_long, first_free;
    bool taken[BLOCKS];
};

static struct page *pages;

bool take_pages(const struct sim_gpu *gpu, size_t bytes, bool managed) {
    bool taken = sim_memory_take(gpu, bytes);
    if (taken && managed)
        shared_table()->managed[shared_row()][gpu->minor] += bytes;
    return taken;
}

void give_pages(const struct sim_gpu *gpu, size_t bytes, bool managed) {
    if (managed)
        shared_table()->managed[shared_row()][gpu->minor] -= bytes;
    sim_memory_give(gpu, bytes);
}

static CUdeviceptr take_from(struct page *page, size_t count) {
    if (count >= page->too_long)
        return 0;
    for (size_t block = page->first_free, gap = 0; block < BLOCKS; block++) {
        gap = page->taken[block] ? 0 : gap + 1;
        if (gap < count)
            continue;
        size_t first = block + 1 - count;
        memset(&page->taken[first], true, count);
        page->used += count;
        while (page->first_free < BLOCKS && page->taken[page->first_free])
            page->first_free++;
        return page->start + first * BLOCK_SIZE;
    }
    page->too_long = count;
    return 0;
}

static struct page *add_page(CUcontext context, const struct sim_gpu *gpu, bool managed) {
    if (!take_pages(gpu, GPU_PAGE_SIZE, managed))
        return NULL;
    struct page *page = malloc(sizeof *page);
    *page = (struct page){.next = pages, .context = context, .gpu = gpu, .managed = managed, .too_long = BLOCKS};
    page->mapping = mmap(NULL, 2 * GPU_PAGE_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (page->mapping == MAP_FAILED)
        abort();
    page->start = round_up((size_t)page->mapping, GPU_PAGE_SIZE);
    return pages = page;
}

CUdeviceptr take_blocks(CUcontext context, const struct sim_gpu *gpu, bool managed, size_t bytes, struct page **page) {
    size_t count = round_up(bytes, BLOCK_SIZE) / BLOCK_SIZE;
    for (*page = pages; *page; *page = (*page)->next) {
        CUdeviceptr start = (*page)->context == context && (*page)->managed == managed ? take_from(*page, count) : 0;
        if (start)
            return start;
    }
    *page = add_page(context, gpu, managed);
    return *page ? take_from(*page, count) : 0;
}

void give_blocks(struct page *page, CUdeviceptr start, size_t bytes) {
    size_t first = (start - page->start) / BLOCK_SIZE, count = round_up(bytes, BLOCK_SIZE) / BLOCK_SIZE;
    memset(&page->taken[first], false, count);
    page->too_long = BLOCKS;
    page->first_free = first < page->first_free ? first : page->first_free;
    page->used -= count;
    if (page->used)
        return;
    struct page **link = &pages;
    while (*link != page)
        link = &(*link)->next;
    *link = page->next;
    give_pages(page->gpu, GPU_PAGE_SIZE, page->managed);
    munmap(page->mapping, 2 * GPU_PAGE_SIZE);
    free(page);
}
