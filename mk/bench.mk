# make bench   measure every figure of docs/performance.md; BENCH='-only exchange -profile DIR' passes flags
# make soak    ten minutes of mixed load, watching memory and goroutines

.PHONY: bench soak build-bench

build-bench:
	go build -o bin/bench ./bench

# Only the part "stdio" needs these, so the others run even if they cannot be had.
bench/npm/node_modules: bench/npm/package-lock.json
	-bash scripts/setup node && cd bench/npm && npm ci --ignore-scripts --no-audit --no-fund --loglevel=error

bench: build build-bench bench/npm/node_modules
	-bash scripts/setup postgres
	bin/bench $(BENCH)

soak: build-bench
	bin/bench -soak 10m $(BENCH)
