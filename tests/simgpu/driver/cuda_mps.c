// libcuda.so.1: the client's side of MPS.
#include <errno.h>

#include "cuda.h"
#include "mps.h"

// As in CUDA, a process that finds no daemon runs without one, and so unlimited.
int mps_connect(int *thread_percent) {
    char shared_memory[MPS_LINE];
    int saved_errno = errno, result = CUDA_SUCCESS;
    if (getenv("CUDA_MPS_PIPE_DIRECTORY") && mps_ask(MPS_JOIN, shared_memory)) {
        int asked = atoi(getenv("CUDA_MPS_ACTIVE_THREAD_PERCENTAGE") ?: "100");
        *thread_percent = asked > 0 && asked < 100 ? asked : 100;
        result = shared_memory[0] == '/' && access(shared_memory, R_OK | W_OK) == 0 ? CUDA_SUCCESS : CUDA_ERROR_MPS_CONNECTION_FAILED;
    }
    errno = saved_errno;
    return result;
}
