# The simulated driver, the workload, and the images of test pods.

# The version that internal/fleet gives its machines.
SIM_VERSION := 580.95.05
SIM_DRIVER  := tests/simgpu/driver
SIM_COMMON  := $(SIM_DRIVER)/machine.c $(SIM_DRIVER)/memory.c $(wildcard $(SIM_DRIVER)/*.h)
SIM_CUDA    := bin/simgpu/libcuda.so.$(SIM_VERSION)
SIM_NVML    := bin/simgpu/libnvidia-ml.so.$(SIM_VERSION)
WORKLOAD    := $(addprefix tests/simgpu/workload/,workload.c binding.c binding.h) $(SIM_DRIVER)/cuda_api.h
WORKLOADS   := bin/simgpu/cuda-workload bin/simgpu/cuda-workload-linked bin/simgpu/pause

simgpu: $(SIM_CUDA) $(SIM_NVML) $(WORKLOADS)

test-images: bin/simgpu/workload-image.tar bin/simgpu/pause-image.tar

$(SIM_CUDA): $(wildcard $(SIM_DRIVER)/cuda_*.c)
$(SIM_NVML): $(SIM_DRIVER)/nvml.c
$(SIM_CUDA) $(SIM_NVML): $(SIM_COMMON)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(C_SHARED) -DDRIVER_VERSION='"$(SIM_VERSION)"' -Wl,-soname,$(subst $(SIM_VERSION),1,$(@F)) \
		-o $@ $(filter %.c,$^) -pthread -ldl

bin/simgpu/cuda-workload: $(WORKLOAD)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(C_STRICT) -o $@ $(filter %.c,$^) -pthread -ldl

bin/simgpu/cuda-workload-linked: $(WORKLOAD) $(SIM_CUDA)
	$(CC) $(CFLAGS) $(C_STRICT) -DLINKED -o $@ $(filter %.c,$^) $(SIM_CUDA) -pthread -ldl

bin/simgpu/pause: tests/simgpu/workload/pause.c
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(C_STRICT) -static -o $@ $<

bin/simgpu/workload-image.tar: $(WORKLOADS) deployments/image/main.go
	go run ./deployments/image -tag cuda-workload:demo -entrypoint cuda-workload -o $@ /usr/bin/env=/usr/bin/env \
		$(foreach file,$(WORKLOADS),$(file)=/usr/bin/$(notdir $(file)))

bin/simgpu/pause-image.tar: bin/simgpu/pause deployments/image/main.go
	go run ./deployments/image -tag pause:demo -entrypoint /pause -o $@ $<=/pause
