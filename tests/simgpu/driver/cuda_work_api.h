// The rows of cuda_api.h for streams, events and launches.
#pragma once

#define CUDA_WORK_FUNCTIONS(X)                                                                                   \
    X(cuStreamCreate, cuStreamCreate, 2000, 0, (void **stream, unsigned flags))                                  \
    X(cuStreamSynchronize, cuStreamSynchronize, 2000, 0, (void *stream))                                         \
    X(cuStreamWaitEvent, cuStreamWaitEvent, 3020, 0, (void *stream, void *event, unsigned flags))                \
    X(cuMemcpyHtoDAsync_v2, cuMemcpyHtoDAsync, 3020, 0,                                                          \
      (CUdeviceptr target, const void *source, size_t bytes, void *stream))                                      \
    X(cuStreamIsCapturing, cuStreamIsCapturing, 10000, 0, (void *stream, int *status))                           \
    X(cuStreamBeginCapture_v2, cuStreamBeginCapture, 10010, 0, (void *stream, int mode))                         \
    X(cuStreamEndCapture, cuStreamEndCapture, 10000, 0, (void *stream, void **graph))                            \
    X(cuThreadExchangeStreamCaptureMode, cuThreadExchangeStreamCaptureMode, 10010, 0, (int *mode))               \
    X(cuEventCreate, cuEventCreate, 2000, 0, (void **event, unsigned flags))                                     \
    X(cuEventDestroy_v2, cuEventDestroy, 4000, 0, (void *event))                                                 \
    X(cuEventRecord, cuEventRecord, 2000, 0, (void *event, void *stream))                                        \
    X(cuEventQuery, cuEventQuery, 2000, 0, (void *event))                                                        \
    X(cuEventSynchronize, cuEventSynchronize, 2000, 0, (void *event))                                            \
    X(cuEventElapsedTime, cuEventElapsedTime, 2000, 0, (float *milliseconds, void *start, void *end))            \
    X(cuLaunchKernel, cuLaunchKernel, 4000, 0, (LAUNCH_PARAMETERS, void **extra))                                \
    X(cuLaunchKernel_ptsz, cuLaunchKernel, 7000, 2, (LAUNCH_PARAMETERS, void **extra))                           \
    X(cuLaunchCooperativeKernel, cuLaunchCooperativeKernel, 9000, 0, (LAUNCH_PARAMETERS))                        \
    X(cuLaunchKernelEx, cuLaunchKernelEx, 11060, 0,                                                              \
      (const CUlaunchConfig *config, void *function, void **arguments, void **extra))
