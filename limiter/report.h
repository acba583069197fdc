#pragma once

// Writes one line to stderr, without touching the program's stdio or errno.
void report(const char *format, ...) __attribute__((format(printf, 1, 2)));
