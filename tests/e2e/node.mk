# What the tests of kerf-node need from elsewhere. They are skipped without it.

foreign: bin/foreign/prometheus bin/foreign/released-libkerf.so

bin/foreign/prometheus:
	@mkdir -p $(@D)
	test -x $(KERF_CACHE)/prometheus/bin/prometheus || \
		micromamba create --quiet --yes --no-deps --channel conda-forge --prefix $(KERF_CACHE)/prometheus prometheus
	ln -sfn $(KERF_CACHE)/prometheus/bin/prometheus $@

# A clone without that commit tests with another build of today's source.
OLDEST_RELEASE = $(firstword $(RELEASES))

bin/foreign/released-libkerf.so:
	rm -rf bin/released && mkdir -p bin/released $(@D)
	if git cat-file -e $(OLDEST_RELEASE):limiter; then git archive $(OLDEST_RELEASE) limiter | tar -xC bin/released; \
		else echo "no commit $(OLDEST_RELEASE) here: using today's limiter"; cp -r limiter bin/released; fi
	$(CC) -O1 $(C_SHARED) -U_FORTIFY_SOURCE -Wl,-z,nodelete -o $@ bin/released/limiter/*.[cS]
