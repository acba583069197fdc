#include "process_lock.h"

#include <errno.h>
#include <pthread.h>

enum { MAX_RESETS = 16 };

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static void (*resets[MAX_RESETS])(void);
static int reset_count;

int process_lock(void) {
    int saved_errno = errno;
    pthread_mutex_lock(&mutex);
    return saved_errno;
}

void process_unlock(int saved_errno) {
    pthread_mutex_unlock(&mutex);
    errno = saved_errno;
}

static void before_fork(void) {
    pthread_mutex_lock(&mutex);
}

static void after_fork_in_parent(void) {
    pthread_mutex_unlock(&mutex);
}

static void after_fork_in_child(void) {
    int saved_errno = errno;
    for (int i = 0; i < reset_count; i++)
        resets[i]();
    process_unlock(saved_errno);
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

void process_on_fork(void (*reset)(void)) {
    resets[reset_count++] = reset;
}
