// Limits outside Kubernetes, from the variables that HAMi's users know.
#pragma once

#include "shares.h"

// On false the reason has been reported.
bool environment_load(void);

// Returns false for a GPU on which the environment sets nothing.
bool environment_share(unsigned index, struct share *share);
