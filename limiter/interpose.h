// Puts the hooks between the driver and everything that links to it or looks it up.
#pragma once

#include "driver.h"

// Hooks each library of the driver that has been loaded since the last call.
void interpose_drivers(void);

// The driver's own function, or NULL if it lacks it or is not loaded.
void *interposed_function(enum driver_function function);

// The file that a library was loaded from, or NULL.
const char *interposed_path(enum driver_library library);
