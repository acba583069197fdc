// Calls each function in the arguments on a driver that has no GPU, before cuInit
// and after it, and prints the results. Each call has a process of its own.
#include <dlfcn.h>
#include <err.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

// A function ignores the arguments that it doesn't have.
typedef int any_function(void *, void *, void *, void *, void *, void *, void *, void *, void *, void *, void *);

static void call(const char *stage, const char *name, any_function *function, void *argument) {
    dprintf(1, "%s %s(%s): ", stage, name, argument ? "zeroed memory" : "NULL");
    int status;
    if (fork() == 0) {
        void *a = argument;
        dprintf(1, "%d\n", function(a, a, a, a, a, a, a, a, a, a, a));
        _exit(0);
    }
    if (wait(&status) > 0 && WIFSIGNALED(status))
        dprintf(1, "signal %d\n", WTERMSIG(status));
}

static void call_all(void *driver, const char *stage, char **names) {
    static long zeroed[512];
    for (; *names; names++) {
        any_function *function = dlsym(driver, *names);
        if (function) {
            call(stage, *names, function, zeroed);
            call(stage, *names, function, NULL);
        }
    }
}

int main(int count, char **arguments) {
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    if (!driver)
        errx(1, "%s", dlerror());
    call_all(driver, "before", arguments + 1);
    dprintf(1, "cuInit: %d\n", ((int (*)(unsigned))dlsym(driver, "cuInit"))(0));
    call_all(driver, "after", arguments + 1);
    return 0;
}
