// The one lock over the limiter's state in this process. It is never held
// across a call into the driver.
#pragma once

// Returns errno, for process_unlock to restore.
int process_lock(void);
void process_unlock(int saved_errno);

// Sets what runs in every forked child. Call it with the lock held.
void process_on_fork(void (*reset)(void));
