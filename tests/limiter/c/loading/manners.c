// Prints what dlopen and dlmopen do for a library whose own search path has the
// folder private/, where root.so and extension.so are.
#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <stdio.h>
#include <unistd.h>

static void *load(int new_namespace, const char *file, int flags) {
    errno = EDOM;
    void *handle = new_namespace ? dlmopen(LM_ID_NEWLM, file, flags) : dlopen(file, flags);
    int error = errno;
    const char *text = dlerror();
    struct link_map *map = NULL;
    if (handle)
        dlinfo(handle, RTLD_DI_LINKMAP, &map);
    dprintf(1, "%s: %s, errno %d, %s\n", file, map ? map->l_name : "not loaded", handle ? error : 0, text ? text : "no error");
    return handle;
}

static void use(void *handle) {
    if (handle) {
        ((void (*)(void))dlsym(handle, "use"))();
        dprintf(1, "closed: %d\n", dlclose(handle));
    }
}

void run(char **steps) {
    for (int new_namespace = 0; new_namespace <= 1; new_namespace++) {
        int scope = new_namespace ? 0 : RTLD_GLOBAL;
        use(load(new_namespace, "$ORIGIN/private/root.so", RTLD_LAZY | scope));
        use(load(new_namespace, "root.so", RTLD_NOW | RTLD_DEEPBIND));
        use(load(new_namespace, "root.so", RTLD_NOW | RTLD_NOLOAD));
        use(load(new_namespace, "absent.so", RTLD_NOW));
        use(load(new_namespace, "extension.so", RTLD_NOW));
        // More times than glibc has namespaces.
        for (int i = 0; i < 20; i++)
            use(load(new_namespace, "root.so", RTLD_NOW | scope));
    }
    dprintf(1, "next file: %d\n", dup(1));
}
