// Loads an extension that uses its symbol without linking to it, as Python does.
#include <dlfcn.h>
#include <stdio.h>

int root_value = 42;

void use(void) {
    void *extension = dlopen("$ORIGIN/extension.so", RTLD_NOW);
    if (extension) {
        dprintf(1, "extension: %d\n", ((int (*)(void))dlsym(extension, "value"))());
        dlclose(extension);
    } else {
        dprintf(1, "extension: %s\n", dlerror());
    }
    dprintf(1, "next: %d %d\n", dlsym(RTLD_NEXT, "puts") != NULL, dlsym(RTLD_NEXT, "use") != NULL);
    dprintf(1, "absent: %s\n", dlmopen(LM_ID_NEWLM, "absent.so", RTLD_NOW) ? "loaded" : dlerror());
}

__attribute__((constructor)) static void start(void) {
    dprintf(1, "root starts\n");
}

__attribute__((destructor)) static void end(void) {
    dprintf(1, "root ends\n");
}
