// Prints the first answers of the CUDA runtime, which is linked in.
#include <stdio.h>

int cudaDriverGetVersion(int *version);
int cudaGetDeviceCount(int *count);
int cudaMalloc(void **pointer, size_t bytes);
int cudaMemGetInfo(size_t *available, size_t *total);
const char *cudaGetErrorName(int result);

int main(void) {
    int version = 0, count;
    size_t available, total;
    void *pointer;
    cudaDriverGetVersion(&version);
    printf("driver %d\n", version);
    printf("cudaGetDeviceCount: %s\n", cudaGetErrorName(cudaGetDeviceCount(&count)));
    printf("cudaMalloc: %s\n", cudaGetErrorName(cudaMalloc(&pointer, 1)));
    printf("cudaMemGetInfo: %s\n", cudaGetErrorName(cudaMemGetInfo(&available, &total)));
    return 0;
}
