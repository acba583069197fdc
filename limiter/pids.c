#include "pids.h"

#include <string.h>
#include <unistd.h>

// From the top of the offset: a set bit, the PID namespace, NVML's PID, the own PID.
enum { NAMESPACE_BITS = 14, LISTED_BITS = 26, OWN_BITS = 22 };

static uint64_t low_bits(uint64_t value, unsigned bits) {
    return value & ((UINT64_C(1) << bits) - 1);
}

// Containers may share a share. The kernel numbers namespaces in turn, so the
// low bits tell those apart.
static uint64_t own_namespace(void) {
    char name[64];
    uint64_t number = 0;
    ssize_t length = readlink("/proc/self/ns/pid", name, sizeof name);
    for (ssize_t i = 0; i < length; i++)
        if (name[i] >= '0' && name[i] <= '9')
            number = number * 10 + (uint64_t)(name[i] - '0');
    return low_bits(number, NAMESPACE_BITS);
}

static off_t offset_of(uint64_t namespace, unsigned listed_pid) {
    uint64_t offset = UINT64_C(1) << NAMESPACE_BITS | namespace;
    return (off_t)((offset << LISTED_BITS | low_bits(listed_pid, LISTED_BITS)) << OWN_BITS);
}

void pids_publish(const struct budget *budget, unsigned listed_pid) {
    struct flock lock = {.l_type = F_RDLCK, .l_start = offset_of(own_namespace(), listed_pid) + getpid(), .l_len = 1};
    for (unsigned i = 0; i < budget->count; i++)
        fcntl(budget->accounts[i].lock_file, F_OFD_SETLK, &lock);
}

static unsigned published_in(int file, off_t start) {
    struct flock lock = {.l_type = F_WRLCK, .l_start = start, .l_len = 1 << OWN_BITS};
    bool held = file >= 0 && fcntl(file, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK && lock.l_start > start;
    return held ? (unsigned)(lock.l_start - start) : 0;
}

// Every process of a container has all its shares, so one file is enough. It is
// opened anew, since a descriptor doesn't see its own locks.
static int open_state(const struct budget *budget) {
    return open(budget->lead->share.state_path, O_RDONLY | O_CLOEXEC);
}

unsigned pids_filter(const struct budget *budget, void *entries, unsigned count, size_t size, size_t offset) {
    int file = open_state(budget);
    uint64_t namespace = own_namespace();
    unsigned kept = 0, pid;
    for (unsigned i = 0; i < count; i++) {
        char *entry = (char *)entries + i * size;
        memcpy(&pid, entry + offset, sizeof pid);
        pid = published_in(file, offset_of(namespace, pid));
        memcpy(entry + offset, &pid, sizeof pid);
        if (pid)
            memmove((char *)entries + kept++ * size, entry, size);
    }
    if (file >= 0)
        close(file);
    return kept;
}

unsigned pids_listed_as(const struct budget *budget, const unsigned *listed, unsigned count, unsigned pid) {
    int file = open_state(budget);
    uint64_t namespace = own_namespace();
    unsigned found = 0;
    for (unsigned i = 0; pid && !found && i < count; i++)
        if (published_in(file, offset_of(namespace, listed[i])) == pid)
            found = listed[i];
    if (file >= 0)
        close(file);
    return found;
}
