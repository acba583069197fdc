# The limiter's further checks.

.PHONY: c-parts foreign sanitize fuzz

c-parts: $(C_BIN)/libkerf.so simgpu

# What other systems have: CUDA's headers, glibc 2.17, musl, busybox and arm64.
# The tests that need these are skipped without them.
foreign: bin/foreign/cuda-12.9 bin/foreign/cuda-13.2 bin/foreign/images.tar bin/foreign/arm64

CONDA := micromamba create --quiet --yes --no-deps --channel conda-forge --prefix

bin/foreign/cuda-%:
	@mkdir -p $(@D)
	test -d $(KERF_CACHE)/cuda-$*/targets || $(CONDA) $(KERF_CACHE)/cuda-$* cuda-cudart-dev_linux-64=$* cuda-nvml-dev=$*
	ln -sfn $(KERF_CACHE)/cuda-$*/targets/x86_64-linux/include $@

bin/foreign/glibc-2.17:
	@mkdir -p $(@D)
	test -d $(KERF_CACHE)/glibc-2.17/x86_64-conda-linux-gnu || $(CONDA) $(KERF_CACHE)/glibc-2.17 sysroot_linux-64=2.17 kernel-headers_linux-64=3.10
	ln -sfn $(KERF_CACHE)/glibc-2.17/x86_64-conda-linux-gnu/sysroot $@

OLD_CC := $(CC) --sysroot=bin/foreign/glibc-2.17 -B bin/foreign/glibc-2.17/usr/lib64 -L bin/foreign/glibc-2.17/usr/lib64 \
	-L bin/foreign/glibc-2.17/lib64 -Wl,-rpath-link,bin/foreign/glibc-2.17/lib64

# old-pause is like the busybox image: glibc, with no libdl and no libpthread.
bin/foreign/images.tar: deployments/image/main.go $(wildcard tests/simgpu/*/*.[ch]) | bin/foreign/glibc-2.17
	$(MAKE) -s C_BIN=bin/old CC='$(OLD_CC)' $(patsubst bin/%,bin/old/%,$(SIM_CUDA) $(SIM_NVML))
	$(MAKE) -s C_BIN=bin/old CC='$(OLD_CC) -no-pie' bin/old/simgpu/cuda-workload
	$(OLD_CC) -no-pie -Wl,--dynamic-linker=/old/ld.so,-rpath,/old -o bin/foreign/old-pause tests/simgpu/workload/pause.c
	musl-gcc -o bin/foreign/musl-pause tests/simgpu/workload/pause.c
	go run ./deployments/image -tag foreign:demo -o $@ -entrypoint busybox $$(command -v busybox)=/usr/bin/busybox \
		bin/foreign/musl-pause=/usr/bin/musl-pause bin/foreign/old-pause=/usr/bin/old-pause \
		bin/foreign/glibc-2.17/lib64/ld-2.17.so=/old/ld.so bin/foreign/glibc-2.17/lib64/libc-2.17.so=/old/libc.so.6

bin/foreign/arm64: FORCE
	$(MAKE) -s c-parts C_BIN=bin/arm64 CC=aarch64-linux-gnu-gcc
	ln -sfn /usr/aarch64-linux-gnu $@

# The simulated driver as other toolchains would link it.
.PHONY: driver-versioned driver-without-init
driver-versioned: LINKING := -Wl,--default-symver,--hash-style=sysv
driver-without-init: LINKING := -Wl,-init=none
driver-versioned driver-without-init:
	$(MAKE) -s C_BIN=bin/$@ CFLAGS='$(LINKING)' $(patsubst bin/%,bin/$@/%,$(SIM_CUDA) $(SIM_NVML))

# The limiter's tests again, with it and the simulator built for each sanitizer.
sanitize:
	$(MAKE) -s c-parts C_BIN=bin/asan CFLAGS='-O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all'
	$(MAKE) -s c-parts C_BIN=bin/tsan CFLAGS='-O1 -g -fsanitize=thread'
	KERF_TEST_BUILD=asan go test -count=1 ./tests/limiter
	KERF_TEST_BUILD=tsan go test -count=1 ./tests/limiter

FUZZ_RUNS ?= 2000000
fuzz:
	@mkdir -p bin
	clang -g -O1 $(C_STRICT) -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all -iquote limiter -o bin/fuzz-parsers \
		tests/limiter/c/fuzz.c limiter/formats.c limiter/size.c
	bin/fuzz-parsers -seed=1 -runs=$(FUZZ_RUNS) -artifact_prefix=bin/ 2>bin/fuzz.log || { tail -40 bin/fuzz.log; exit 1; }
