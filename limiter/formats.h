// The two texts that kerf-node writes for the limiter.
#pragma once

#include "shares.h"

// Reads a limits file, which it changes. Returns the fault, or NULL.
const char *parse_limits(char *text, char uuid[UUID_SIZE], struct share *share);

// Reads "CORES.PRIORITY.SHARE", the name of a state file in a GPU's folder. The
// figures are in the name because a tenant can write its file but not rename it.
// Returns the share's name, or NULL.
const char *parse_neighbour(const char *name, unsigned *cores, unsigned *priority);
