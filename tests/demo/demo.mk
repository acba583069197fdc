# The demo, and a cluster to try things on.

.PHONY: demo demo-preview demo-stop cluster

QUIETLY := $(MAKE) --silent --no-print-directory

# KEEP=1 leaves the cluster running, until demo-stop. STEPS=N runs only the first labs.
demo:
	@$(PREFLIGHT) demo
	@+$(QUIETLY) demo-preview
	@echo; echo "Building Kerf and Kubernetes. The first time, this takes about 8 minutes on two cores."
	@+$(QUIETLY) bin/demo
	@bin/demo $(if $(filter-out 0,$(KEEP)),keep,run) -steps "$$STEPS"

SIMULATE := simulate -f demo/fleet.yaml -f demo/3-four-shares.yaml -f demo/5-two-gpus.yaml

# What needs no cluster.
demo-preview:
	@echo "Building the limiter and the kubectl plugin. The first time, this takes 2 minutes on two cores."
	@go mod download
	@+$(QUIETLY) bin/demo-preview bin/libkerf.so simgpu
	@bin/demo-preview
	@+$(QUIETLY) bin/kubectl-kerf
	@echo; echo "Where pods would go, with no cluster"; echo '   $$ kubectl kerf $(SIMULATE)'
	@table=$$(bin/kubectl-kerf $(SIMULATE)) && echo "$$table" | sed 's/^/   /'

# Only the export line goes to standard output.
cluster:
	@$(PREFLIGHT) cluster
	@go mod download
	@+$(QUIETLY) bin/demo bin/kubectl-kerf >&2
	@bin/demo cluster -fleet "$$FLEET" -kubelet "$$KUBELET" -values "$$VALUES"

# With no bin/demo there is no cluster, and nothing need be built to say so.
demo-stop:
	@if test -x bin/demo; then bin/demo stop; else echo "No cluster is running."; fi

DEMO_SOURCES := $(GO_SOURCES) $(shell find tests/checkout tests/cluster tests/demo tests/lab tests/simgpu -name '*.go' -not -name '*_test.go')

bin/demo bin/demo-preview: $(DEMO_SOURCES)
	$(GO_BUILD) -ldflags '$(GO_STAMP)' -o $@ ./tests/$(subst -,/,$(@F))
	@touch $@
