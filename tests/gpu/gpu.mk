# The check on a real card.

.PHONY: gpu-kit test-gpu test-gpu-on-cpu

GPU_KIT       := bin/gpu-kit
GPU_KIT_BYTES := 40000000
GPU_CONDA     := micromamba create --quiet --yes --channel conda-forge --prefix

# All that the check needs, in one folder. Only this step needs Go and a compiler.
gpu-kit: bin/libkerf.so bin/kerf-discover
	rm -rf $(GPU_KIT)
	mkdir -p $(GPU_KIT)
	cp $^ $(GPU_KIT)
	cd tests/gpu && cp --parents *.py analysis/*.py cases/*.py probes/*.py workloads/*.py $(abspath $(GPU_KIT))
	@bytes=$$(du -sb $(GPU_KIT) | cut -f1); echo "$(GPU_KIT) has $$bytes bytes"; \
		test $$bytes -lt $(GPU_KIT_BYTES) || { echo "that is not under $(GPU_KIT_BYTES)" >&2; exit 1; }

bin/kerf-discover: tests/gpu/discover/main.go $(GO_SOURCES)
	$(GO_BUILD) -ldflags '-s -w' -o $@ ./tests/gpu/discover
	@touch $@

# CASES names some of them.
test-gpu:
	python3 tests/gpu/run.py --kit $(GPU_KIT) $(CASES)

# The PyTorch side of the kit, with no card. It is a large download, so CI leaves it out.
test-gpu-on-cpu:
	test -x $(KERF_CACHE)/pytorch-2.10/bin/python || $(GPU_CONDA) $(KERF_CACHE)/pytorch-2.10 python=3.12 'pytorch=2.10=cpu_generic*' numpy
	go test -count=1 -timeout 30m -v ./tests/gpu -run TestPyTorchCasesOnTheCPU -pytorch $(KERF_CACHE)/pytorch-2.10/bin/python

foreign: bin/foreign/ptxas

bin/foreign/ptxas:
	@mkdir -p $(@D)
	test -x $(KERF_CACHE)/ptxas-13.2/bin/ptxas || $(GPU_CONDA) $(KERF_CACHE)/ptxas-13.2 --no-deps cuda-nvcc-tools=13.2
	ln -sfn $(KERF_CACHE)/ptxas-13.2/bin/ptxas $@
