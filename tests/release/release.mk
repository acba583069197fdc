.PHONY: test-release

# The image gets a name that the local cluster has no other image of. The clone is of HEAD.
test-release:
	work=$$(mktemp -d) && trap 'rm -rf "$$work"' EXIT && \
	$(MAKE) release RELEASE=$$work/release REPOSITORY=released/kerf PLATFORMS=linux/$$(go env GOARCH) && \
	git clone --quiet . $$work/clone && (cd $$work/clone && GOBIN=$$work/bin go install ./cmd/kubectl-kerf) && \
	rm -rf $$work/clone && go run ./tests/release $$work/release $$work/bin/kubectl-kerf
