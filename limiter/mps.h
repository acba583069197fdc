// Makes a process with MPS shares a client of the node's control daemon.
#pragma once

#include <stdbool.h>

// Call it before the driver starts. On false the reason has been reported.
bool mps_prepare_client(void);
