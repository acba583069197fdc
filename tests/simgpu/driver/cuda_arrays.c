// libcuda.so.1: arrays, which take memory of the current context.
#include "cuda.h"

static size_t halved(size_t extent, unsigned level) {
    return extent >> level ? extent >> level : 1;
}

// Every format is taken to have four bytes in a channel. Rows are padded.
int cuMipmappedArrayCreate(CUdeviceptr *array, const CUarrayShape3D *shape, unsigned levels) {
    size_t bytes = 0;
    for (unsigned level = 0; level < levels; level++) {
        size_t row = round_up(halved(shape->width, level) * shape->channels * 4, BLOCK_SIZE);
        bytes += row * halved(shape->height, level) * halved(shape->depth, level);
    }
    return cuMemAlloc_v2(array, bytes);
}

int cuArray3DCreate_v2(CUdeviceptr *array, const CUarrayShape3D *shape) {
    return cuMipmappedArrayCreate(array, shape, 1);
}

int cuArrayCreate_v2(CUdeviceptr *array, const CUarrayShape *shape) {
    return cuArray3DCreate_v2(array, &(CUarrayShape3D){shape->width, shape->height, 0, shape->format, shape->channels, 0});
}

int cuArrayDestroy(CUdeviceptr array) {
    return cuMemFree_v2(array);
}

int cuMipmappedArrayDestroy(CUdeviceptr array) {
    return cuMemFree_v2(array);
}
