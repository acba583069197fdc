// Loads libraries. A step is a way and a file. The library's own run gets the
// steps after it, up to a "then".
#include <dlfcn.h>
#include <err.h>
#include <string.h>

static void *load(const char *way, const char *file) {
    if (strcmp(way, "dlmopen") == 0)
        return dlmopen(LM_ID_NEWLM, file, RTLD_LAZY);
    int scope = strcmp(way, "deepbind") == 0 ? RTLD_DEEPBIND : strcmp(way, "global") == 0 ? RTLD_GLOBAL : RTLD_LOCAL;
    return dlopen(file, scope | (strcmp(way, "now") == 0 ? RTLD_NOW : RTLD_LAZY));
}

void run(char **steps) {
    void *library = load(steps[0], steps[1]);
    if (!library)
        errx(1, "%s", dlerror());
    void (*run_library)(char **) = dlsym(library, "run");
    if (run_library)
        run_library(steps + 2);
}
