// The three ways in which programs reach the driver.
#pragma once

#include "../driver/cuda_api.h"

extern struct cuda {
#define FIELD(symbol, name, since, stream, parameters) int(*symbol) parameters;
    CUDA_FUNCTIONS(FIELD)
#undef FIELD
} cuda;

// Fills cuda. Built with LINKED it uses the linker's symbols. Otherwise it uses
// dlsym or, with "procaddress", cuGetProcAddress as the CUDA runtime does.
void bind_cuda(const char *lookup);

// Returns a function of a library that is opened with RTLD_LOCAL, or exits.
void *find_function(const char *library, const char *symbol);
