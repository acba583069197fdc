// Finds a library as the dynamic linker would on behalf of another object.
#pragma once

#include <limits.h>
#include <link.h>
#include <stdbool.h>

// The folder that an object was loaded from.
bool search_path_origin(struct link_map *object, char folder[PATH_MAX]);

// Returns a name that means to anyone what file means to the caller, with its
// $ORIGIN, RPATH and RUNPATH. That is either file itself or the buffer.
const char *search_path_resolve(struct link_map *caller, const char *file, char buffer[PATH_MAX]);
