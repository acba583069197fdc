// The one lock over the limiter's state in this process. It is never held
// across a call into the driver.
#pragma once

// Returns errno, for process_unlock to restore.
int process_lock(void);
void process_unlock(int saved_errno);

void process_on_fork(void (*reset)(void));

// Has a function run in every forked child, which starts with no threads, no
// slots and no CUDA objects.
#define RESET_ON_FORK(reset)                                        \
    __attribute__((constructor)) static void register_reset(void) { \
        process_on_fork(reset);                                     \
    }
