#include "collectives.h"

#include <string.h>

#include "driver.h"

static struct handle_table named;

// NCCL has used each of these prefixes in some release.
bool is_collective_name(const char *name) {
    static const char *const prefixes[] = {"ncclKernel", "ncclDevKernel", "ncclSymDevKernel", "ncclSymkDevKernel"};
    for (size_t i = 0; i < sizeof prefixes / sizeof *prefixes; i++)
        if (strstr(name, prefixes[i]))
            return true;
    return false;
}

void collectives_note(void *function_or_kernel, bool collective, struct origin origin) {
    handle_add(&named, handle_key(function_or_kernel, 0), collective, origin);
}

void collectives_inherit(void *function, void *kernel, struct origin origin) {
    enum handle_state state = handle_find_surely(&named, handle_key(kernel, 0));
    if (state != HANDLE_ABSENT && function != kernel)
        collectives_note(function, state == HANDLE_FLAGGED, origin);
}

void collectives_forget(struct origin ended) {
    handle_drop(&named, ended);
}

__attribute__((noinline)) static bool ask_driver(void *handle) {
    enum handle_state state = handle_find_surely(&named, handle_key(handle, 0));
    if (state != HANDLE_ABSENT || !handle)
        return state == HANDLE_FLAGGED;
    const char *name = NULL;
    bool answered = REAL(cuFuncGetName, &name, handle) == CUDA_SUCCESS || REAL(cuKernelGetName, &name, handle) == CUDA_SUCCESS;
    bool collective = answered && name && is_collective_name(name);
    collectives_note(handle, collective, (struct origin){NULL, NULL});
    return collective;
}

bool is_collective(void *function_or_kernel) {
    enum handle_state state = handle_find(&named, handle_key(function_or_kernel, 0));
    return state == HANDLE_ABSENT ? ask_driver(function_or_kernel) : state == HANDLE_FLAGGED;
}
