// The file has a row for each process. A lock on the byte of that number marks
// the row as alive, and a lock on byte MAX_PROCESSES guards the whole table.
#include "memory.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MAX_PROCESSES = 2048 };

struct table {
    uint64_t rows;
    uint64_t held[MAX_PROCESSES][MAX_GPUS];
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct table *table;
static int file = -1, own_row = -1;
static bool writable;

static bool lock_byte(int command, short type, int byte) {
    struct flock lock = {.l_type = type, .l_start = byte, .l_len = 1};
    int result;
    while ((result = fcntl(file, command, &lock)) != 0 && errno == EINTR) {
    }
    return result == 0 && (command != F_OFD_GETLK || lock.l_type == F_UNLCK);
}

static void detach_in_child(void) {
    if (table) {
        munmap(table, sizeof *table);
        close(file);
    }
    table = NULL;
    own_row = -1;
    pthread_mutex_init(&mutex, NULL);
}

static void enter(void) {
    pthread_mutex_lock(&mutex);
    if (!table) {
        const char *path = sim_machine()->memory_path;
        // kerf-node has the driver root read-only, and only looks.
        writable = (file = open(path, O_RDWR | O_CLOEXEC)) >= 0;
        if (!writable)
            file = open(path, O_RDONLY | O_CLOEXEC);
        if (file < 0 || lseek(file, 0, SEEK_END) < (off_t)sizeof *table ||
            (table = mmap(NULL, sizeof *table, PROT_READ | (writable ? PROT_WRITE : 0), MAP_SHARED, file, 0)) == MAP_FAILED) {
            perror(path);
            abort();
        }
        pthread_atfork(NULL, NULL, detach_in_child);
    }
    lock_byte(F_OFD_SETLKW, writable ? F_WRLCK : F_RDLCK, MAX_PROCESSES);
}

static void leave(void) {
    lock_byte(F_OFD_SETLK, F_UNLCK, MAX_PROCESSES);
    pthread_mutex_unlock(&mutex);
}

static bool claim_row(void) {
    for (int row = 0; own_row < 0 && row < MAX_PROCESSES; row++) {
        if (lock_byte(F_OFD_SETLK, F_WRLCK, row)) {
            memset(table->held[own_row = row], 0, sizeof table->held[row]);
            if (table->rows <= (uint64_t)row)
                table->rows = (uint64_t)row + 1;
        }
    }
    return own_row >= 0;
}

static uint64_t add_up(const struct sim_gpu *gpu, bool only_living) {
    uint64_t used = 0;
    for (int row = 0; (uint64_t)row < table->rows; row++) {
        uint64_t *held = &table->held[row][gpu->minor];
        if (!(only_living && *held && row != own_row && lock_byte(F_OFD_GETLK, F_WRLCK, row)))
            used += *held;
        else if (writable)
            *held = 0;
    }
    return used;
}

bool sim_memory_take(const struct sim_gpu *gpu, uint64_t bytes) {
    enter();
    bool fits = claim_row() && bytes <= gpu->usable &&
                (add_up(gpu, false) <= gpu->usable - bytes || add_up(gpu, true) <= gpu->usable - bytes);
    if (fits)
        table->held[own_row][gpu->minor] += bytes;
    leave();
    return fits;
}

void sim_memory_give(const struct sim_gpu *gpu, uint64_t bytes) {
    enter();
    if (own_row >= 0)
        table->held[own_row][gpu->minor] -= bytes;
    leave();
}

uint64_t sim_memory_used(const struct sim_gpu *gpu) {
    enter();
    uint64_t used = add_up(gpu, true);
    leave();
    return used;
}
