.PHONY: bench-packing bench-scale

# TRACES is the folder of Alibaba's cluster-trace-gpu-v2023.
bench-packing:
	go run ./tests/bench/packing -traces '$(TRACES)' $(FLAGS)

bench-scale:
	go run ./tests/bench/scale $(FLAGS)
