# Real clients of the driver, from conda-forge. They are unpacked in the cache:
# no driver is installed on the machine.

.PHONY: test-clients

# The folders are named by what they hold, so a new version gets a new folder.
CLIENT_libcuda-575 := --no-deps cuda-compat-impl=575.57.08 cuda-cudart_linux-64=12.9.79
CLIENT_libcuda-595 := --no-deps cuda-compat-impl=595.45.04 cuda-cudart_linux-64=13.2.75
CLIENT_python      := python=3.11 cuda-bindings=13.2.0 nvidia-ml-py=13.595.45 gpustat=1.1.1
CLIENT_tensorflow  := tensorflow-base=2.14.0=cuda118py311h0476658_0
CLIENT_julia       := julia=1.12.5

client_folder = $(KERF_CACHE)/client-$(1)-$(firstword $(shell echo '$(CLIENT_$(1))' | cksum))

foreign: bin/foreign/client-libcuda-595 bin/foreign/client-python

# These take 2.3 GB to download, so CI leaves them out.
test-clients: $(addprefix bin/foreign/client-,libcuda-595 python libcuda-575 tensorflow julia)
	KERF_SKIP_NOTHING=1 go test -count=1 -v -tags large ./tests/clients

# Without the override, the solver refuses CUDA builds on a machine with no GPU.
bin/foreign/client-%: tests/clients/clients.mk
	@mkdir -p $(@D)
	test -e $(call client_folder,$*)/complete || \
		CONDA_OVERRIDE_CUDA=13.2 micromamba create --quiet --yes --channel conda-forge --prefix $(call client_folder,$*) $(CLIENT_$*)
	@touch $(call client_folder,$*)/complete $(call client_folder,$*)
	ln -sfn $(call client_folder,$*) $@
