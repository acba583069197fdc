# A second build of this tree, in which every program differs, to upgrade from.
bin/other/kerf-image.tar: bin/kerf-image.tar
	$(MAKE) C_BIN=$(@D) CFLAGS=-O1 $(@D)/libkerf.so
	$(GO_BUILD) -ldflags '$(GO_STAMP)-other' -o $(@D)/ ./cmd/kerf-node ./cmd/kerf-controller
	go run ./deployments/image -tag kerf:other -o $@ bin/nvidia-cdi-hook=/usr/bin/nvidia-cdi-hook \
		$(foreach file,kerf-node kerf-controller libkerf.so,$(@D)/$(file)=/usr/bin/$(file))
