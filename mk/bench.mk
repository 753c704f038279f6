# make bench   measure every figure of docs/performance.md; BENCH='-only exchange -profile DIR' passes flags
# make soak    ten minutes of mixed load, watching memory and goroutines

.PHONY: bench soak build-bench

build-bench:
	go build -o bin/bench ./bench

bench: build build-bench
	bin/bench $(BENCH)

soak: build-bench
	bin/bench -soak 10m $(BENCH)
