# The peers to measure beside gorun. `make bench PEERS=` needs only Go.
PEERS ?= openmpi mpich
BENCH_BIN ?= bin/bench
BENCHFLAGS ?=

.PHONY: bench bench-build

bench: bench-build ## measure gorun beside Open MPI and MPICH (PEERS; BENCHFLAGS=-help lists the choices)
	$(BENCH_BIN)/bench -contestants "gorun bare $(PEERS)" -json $(BENCH_BIN)/results.json $(BENCHFLAGS)

bench-build: $(PEERS:%=$(BENCH_BIN)/twin-%) ## build the benchmark into bin/bench, to run here or on another machine
	$(GO) build -o $(BENCH_BIN)/ ./cmd/gorun ./bench ./bench/worker

$(BENCH_BIN)/twin-%: bench/twin/twin.c .ci/packages/%.conda
	.ci/install $*.conda
	@mkdir -p $(@D)
	$(CC) -O2 -Wall -o $@ $< -I$(DEV_PREFIX)/$*/include -L$(DEV_PREFIX)/$*/lib \
		-Wl,-rpath,$(DEV_PREFIX)/$*/lib -lmpi
