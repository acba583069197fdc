#include "pages.h"

#include <stdlib.h>

#include "process_lock.h"

enum { BUCKETS = 4096 };

static struct page *buckets[BUCKETS];

struct amount pages_for(uint64_t bytes, bool managed) {
    if (!shares_a_page(bytes))
        return (struct amount){.bytes = round_up(bytes, GPU_PAGE), .managed = managed};
    uint64_t in_a_page = GPU_PAGE / round_up(larger(bytes, 1), GPU_BLOCK);
    return (struct amount){.bytes = GPU_PAGE / in_a_page, .managed = managed, .guessed = true};
}

static struct page **link_to(const struct budget *budget, uint64_t number) {
    struct page **link = &buckets[number % BUCKETS];
    while (*link && ((*link)->number != number || (*link)->budget != budget))
        link = &(*link)->next;
    return link;
}

// The driver fills a new page from its start. A first block elsewhere is in a
// page that the driver has for itself. If that is the rule, addresses don't show
// pages at all, and one at the start of a page is chance.
static bool opens_a_page(const struct budget *budget, CUdeviceptr address) {
    enum { PAGES_OF_THE_DRIVER = 4 };
    return address % GPU_PAGE == 0 && budget->partial_pages <= budget->whole_pages + PAGES_OF_THE_DRIVER;
}

static unsigned *count_of(const struct page *page) {
    return page->whole ? &page->budget->whole_pages : &page->budget->partial_pages;
}

struct page *page_join(struct budget *budget, CUdeviceptr address, bool managed) {
    int saved_errno = process_lock();
    struct page **link = link_to(budget, address / GPU_PAGE), *page = *link;
    if (!page && (page = malloc(sizeof *page))) {
        *page = (struct page){.budget = budget, .number = address / GPU_PAGE, .whole = opens_a_page(budget, address), .managed = managed};
        *link = page;
        ++*count_of(page);
    }
    if (page)
        page->blocks++;
    process_unlock(saved_errno);
    return page;
}

void page_leave(struct page *page) {
    int saved_errno = process_lock();
    bool empty = --page->blocks == 0;
    if (empty) {
        *link_to(page->budget, page->number) = page->next;
        --*count_of(page);
    }
    process_unlock(saved_errno);
    if (!empty)
        return;
    if (page->paid)
        usage_remove(page->budget, page_amount(page));
    free(page);
}
