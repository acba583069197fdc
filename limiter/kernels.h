// What hooks_kernels.c needs to hear from the hooks that load and end code.
#pragma once

#include "handle_table.h"

void kernels_note_module(CUmodule module);

// The driver may hand out the same handles again, for other code.
void kernels_forget(struct origin ended);
