.PHONY: soak

SEED ?= 1

soak:
	$(ON_CLUSTER) ./tests/e2e -run '$(IN_SOAK)'
	go test -count=1 -timeout 0 -v ./tests/soak -seed $(SEED) -rounds 20 -pods 10000
