#include "search_path.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "linker.h"

FROM_LIBDL(dlinfo);

// dlinfo crashes for a program whose origin nobody has needed yet.
bool search_path_origin(struct link_map *object, char folder[PATH_MAX]) {
    if (object->l_name[0] != '\0')
        return dlinfo(object, RTLD_DI_ORIGIN, folder) == 0;
    ssize_t length = readlink("/proc/self/exe", folder, PATH_MAX - 1);
    char *slash = length > 0 ? memrchr(folder, '/', (size_t)length) : NULL;
    if (slash)
        *slash = '\0';
    return slash != NULL;
}

static bool join(char path[PATH_MAX], const char *folder, const char *file) {
    return snprintf(path, PATH_MAX, "%s/%s", folder, file) < PATH_MAX;
}

static const char *after_origin(const char *file) {
    static const char *const spellings[] = {"$ORIGIN/", "${ORIGIN}/"};
    for (size_t i = 0; i < sizeof spellings / sizeof *spellings; i++)
        if (strncmp(file, spellings[i], strlen(spellings[i])) == 0)
            return file + strlen(spellings[i]);
    return NULL;
}

static Dl_serinfo *folders_of(struct link_map *object) {
    Dl_serinfo size;
    Dl_serinfo *folders = dlinfo(object, RTLD_DI_SERINFOSIZE, &size) == 0 ? malloc(size.dls_size) : NULL;
    if (!folders)
        return NULL;
    folders->dls_size = size.dls_size;
    folders->dls_cnt = size.dls_cnt;
    dlinfo(object, RTLD_DI_SERINFO, folders);
    return folders;
}

static const char *folder_at(const Dl_serinfo *folders, unsigned index) {
    const Dl_serpath *paths = folders->dls_serpath;
    return paths[index].dls_name;
}

// The limiter has no search path of its own, so the folders that end both lists
// are everyone's. They are left to the dynamic linker, which has a cache too.
static bool search_own_folders(struct link_map *caller, const char *file, char path[PATH_MAX]) {
    Dl_serinfo *own = folders_of(caller), *common = folders_of(linker_object_at(folders_of));
    unsigned own_count = own ? own->dls_cnt : 0, common_count = common ? common->dls_cnt : 0;
    while (own_count && common_count && strcmp(folder_at(own, own_count - 1), folder_at(common, common_count - 1)) == 0)
        own_count--, common_count--;
    bool found = false;
    for (unsigned i = 0; i < own_count && !found; i++)
        found = join(path, folder_at(own, i), file) && access(path, R_OK) == 0;
    free(own);
    free(common);
    return found;
}

const char *search_path_resolve(struct link_map *caller, const char *file, char buffer[PATH_MAX]) {
    char origin[PATH_MAX];
    const char *rest = after_origin(file);
    if (rest)
        return search_path_origin(caller, origin) && join(buffer, origin, rest) ? buffer : file;
    return !strchr(file, '/') && search_own_folders(caller, file, buffer) ? buffer : file;
}
