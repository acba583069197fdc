// How the driver hands out memory: an allocation above half a page takes whole
// pages, and smaller ones share a page, which is free only with its last block.
#pragma once

#include "budget.h"
#include "size.h"

#define GPU_PAGE (2 * MIB)
enum { GPU_BLOCK = 512 };

static inline bool shares_a_page(uint64_t bytes) {
    return bytes <= GPU_PAGE / 2;
}

// What an allocation takes where its address says nothing. For a small one that
// is a guess: its part of a page full of its like.
struct amount pages_for(uint64_t bytes, bool managed);

// A page of addresses in which this process has small allocations.
struct page {
    struct page *next;
    struct budget *budget;
    uint64_t number;
    unsigned blocks;
    // The driver took it for them, so it is charged in their place.
    bool whole;
    bool managed, paid;
};

// Adds a small allocation to its page. Returns NULL if the host has no memory.
struct page *page_join(struct budget *budget, CUdeviceptr address, bool managed);
void page_leave(struct page *page);

static inline struct amount page_amount(const struct page *page) {
    return (struct amount){.bytes = GPU_PAGE, .managed = page->managed};
}
