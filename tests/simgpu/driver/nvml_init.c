// libnvidia-ml.so.1: the way in that nvidia-ml-py takes.
#include "nvml.h"

int nvmlInit_v2(void);

// The flags only excuse GPUs that can't be reached.
EXPORT int nvmlInitWithFlags(unsigned flags) {
    (void)flags;
    return nvmlInit_v2();
}
