# make build   bin/mandat
# make test    install what the tests need, then run them all (RACE= turns the race detector off)
# make lint    go vet and golangci-lint
# make fuzz    each fuzz target for FUZZTIME
# mk/*.mk holds more targets, and may add prerequisites to setup, test and lint.

.DEFAULT_GOAL := build
.PHONY: build setup test lint fuzz

PACKAGES ?= ./... ./e2e/... ./bench
FUZZTIME ?= 10s
RACE ?= $(if $(shell command -v $(firstword $(shell go env CC))),-race)
# The detector is for our code. On SQLite's it would cost minutes.
RACE_FLAGS = $(RACE) -gcflags='modernc.org/sqlite/lib=-race=false -d=checkptr=0'
# These run the product in other processes, or start no goroutine.
NO_RACE = ./bench ./cmd/... $(filter-out ./e2e/console/ ./e2e/mcpsdk/,./e2e $(wildcard ./e2e/*/)) ./did ./grant ./internal/cli ./internal/wire/jws ./internal/server/policy ./internal/agent/project
# These judge what succeeds under faults, and need the machine to themselves.
ALONE = ./e2e/fault

# Where scripts/setup puts the programs that the system lacks.
MANDAT_TEST_TOOLS ?= .tools
override MANDAT_TEST_TOOLS := $(abspath $(MANDAT_TEST_TOOLS))
export MANDAT_TEST_TOOLS
export PATH := $(MANDAT_TEST_TOOLS)/node/bin:$(MANDAT_TEST_TOOLS)/lint/bin:$(PATH)

# Build, vet and lint use the same settings, and so share one compilation.
export CGO_ENABLED := 0
export GOFLAGS := $(shell go env GOFLAGS) -trimpath
# The linter caches findings with their absolute paths, and cannot read the nolint comments of a checkout
# that has moved or gone. So each place has its own cache.
export GOLANGCI_LINT_CACHE := $(MANDAT_TEST_TOOLS)/lint-cache/$(firstword $(shell pwd -P | cksum))

GO_TEST = MANDAT_TEST_STRICT=1 MANDAT_TEST_BINARY="$(CURDIR)/bin/mandat" go test -count=1 -vet=off -timeout=15m $(TESTFLAGS)
selected = $(shell go list $(PACKAGES))
alone = $(filter $(shell go list $(ALONE)),$(selected))
raced = $(if $(RACE),$(filter-out $(shell go list $(NO_RACE)),$(selected)))
unraced = $(filter-out $(raced) $(alone),$(selected))

build:
	go build -o bin/mandat ./cmd/mandat

setup:
	@bash scripts/setup test

test: setup build
	$(if $(raced),@CGO_ENABLED=1 $(GO_TEST) $(RACE_FLAGS) $(raced))
	$(if $(unraced),@$(GO_TEST) $(unraced))
	$(if $(alone),@$(GO_TEST) $(alone))
	@$(if $(selected),,echo "No package matches $(PACKAGES)."; exit 1)
	@$(if $(RACE),,echo "The race detector was off: it needs a C compiler, and RACE=-race.")
	@$(if $(MANDAT_VECTORS),,echo "Skipped the tests of public vectors: MANDAT_VECTORS does not name their folder.")

lint:
	@bash scripts/setup lint
	@bash scripts/check-modules
	go vet $(PACKAGES)
	env golangci-lint run --allow-serial-runners $(PACKAGES)

fuzz:
	@bash scripts/fuzz $(FUZZTIME) $(PACKAGES)

-include mk/*.mk
