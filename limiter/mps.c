#include "mps.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "process_lock.h"
#include "report.h"
#include "shares.h"

#define PIPE_FOLDER "/.kerf/mps"

// The daemon's supervisor keeps the folder locked while the daemon serves.
static bool daemon_serves(void) {
    int folder = open(PIPE_FOLDER, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return false;
    bool locked = flock(folder, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    close(folder);
    return locked;
}

// The value is mostly there already, and setenv is not safe beside other threads.
static bool ensure_variable(const char *name, const char *value) {
    const char *found = getenv(name);
    if ((found && strcmp(found, value) == 0) || setenv(name, value, 1) == 0)
        return true;
    report("can't set %s: %s", name, strerror(errno));
    return false;
}

// The driver takes MPS's settings from the environment alone. With no daemon it
// would run the process outside MPS, on all threads.
static bool prepare(unsigned threads) {
    char percent[16];
    if (!daemon_serves()) {
        report("the node's MPS control daemon is not running; see its kerf-mps pod");
        return false;
    }
    snprintf(percent, sizeof percent, "%u", threads);
    return ensure_variable("CUDA_MPS_PIPE_DIRECTORY", PIPE_FOLDER) && ensure_variable("CUDA_MPS_ACTIVE_THREAD_PERCENTAGE", percent);
}

bool mps_prepare_client(void) {
    static bool prepared;
    int saved_errno = process_lock();
    unsigned threads = shares_mps_threads();
    bool ready = prepared = prepared || !threads || prepare(threads);
    process_unlock(saved_errno);
    return ready;
}
