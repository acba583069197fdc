.PHONY: soak

SEED ?= 1

soak:
	go test -count=1 -timeout 0 -v ./tests/soak -seed $(SEED) -rounds 20 -pods 10000
