# Both libraries count memory against a cgroup's cap.
$(SIM_CUDA) $(SIM_NVML): $(SIM_DRIVER)/cgroup.c
