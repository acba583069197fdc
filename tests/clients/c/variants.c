// Prints what cuGetProcAddress answers for each name in the arguments, at every
// version and with every flag, wherever the answer changes. A function is shown
// as the file that it is in, and the arguments that dlsym finds at its address.
#include <dlfcn.h>
#include <err.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// CUDA 1.0 to 14.0.
enum { OLDEST = 10, NEWEST = 140, FLAGS = 4 };

static void *driver;
static char **names;
static void **exports;

struct answer {
    int result, status;
    void *function;
};

static void print_function(void *function) {
    Dl_info info;
    printf(" file=%s exports=", function && dladdr(function, &info) ? basename(info.dli_fname) : "");
    for (int i = 0; function && names[i]; i++)
        if (exports[i] == function)
            printf("%s,", names[i]);
    printf("\n");
}

static void print_answers(const char *entry, const char *name, uint64_t flags) {
    int (*lookup)(const char *, void **, int, uint64_t, int *) = dlsym(driver, entry);
    struct answer last = {.result = -1};
    for (int release = OLDEST; release <= NEWEST; release++) {
        int version = release / 10 * 1000 + release % 10 * 10;
        struct answer answer = {.status = -1};
        answer.result = lookup(name, &answer.function, version, flags, &answer.status);
        if (memcmp(&answer, &last, sizeof answer) != 0) {
            printf("%s %s version=%d flags=%d result=%d status=%d", entry, name, version, (int)flags, answer.result, answer.status);
            print_function(answer.function);
        }
        last = answer;
    }
}

int main(int count, char **arguments) {
    if (!(driver = dlopen("libcuda.so.1", RTLD_NOW)))
        errx(1, "%s", dlerror());
    names = arguments + 1;
    exports = calloc((size_t)count, sizeof *exports);
    for (int i = 0; names[i]; i++)
        exports[i] = dlsym(driver, names[i]);
    for (int i = 1; i < count; i++) {
        printf("dlsym %s", arguments[i]);
        print_function(dlsym(driver, arguments[i]));
        for (uint64_t flags = 0; flags < FLAGS; flags++) {
            print_answers("cuGetProcAddress", arguments[i], flags);
            print_answers("cuGetProcAddress_v2", arguments[i], flags);
        }
    }
    return 0;
}
