// Makes the library that does for a new namespace what preloading does for the first.
#pragma once

// Returns a file in memory, or -1. It holds a shared library that needs file,
// and has two functions, __gmon_start__ and dlmopen, that jump to the given ones.
int preloader_create(const char *file, void *on_library_start, void *on_dlmopen);
