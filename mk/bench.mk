# make bench   measure every figure of docs/performance.md; BENCH='-only exchange -profile DIR' passes flags
# make soak    ten minutes of mixed load, watching memory and goroutines

.PHONY: bench soak build-bench lint-bench

test: build-bench
lint: lint-bench

build-bench:
	go -C bench build -o ../bin/bench .

bench: build build-bench
	bin/bench $(BENCH)

soak: build-bench
	bin/bench -soak 10m $(BENCH)

lint-bench:
	@bash scripts/setup lint
	go -C bench vet .
	cd bench && env golangci-lint run --allow-serial-runners .
