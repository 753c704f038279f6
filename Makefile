# make build   bin/mandat
# make test    install what it can, run the tests, and list those that lacked a part (with CI=true they fail)
# make lint    the linters
# make fuzz    each fuzz target for FUZZTIME
# mk/*.mk holds more targets, and may add prerequisites to setup, test and lint.

.DEFAULT_GOAL := build
.PHONY: build setup released test lint fuzz

PACKAGES ?= ./... ./e2e/... ./bench
FUZZTIME ?= 10s
PARTS = redis postgres nginx chromium git ssh-keygen node npm python mcp-servers spin kubernetes helm
RACE ?= $(if $(STRICT)$(shell command -v $(firstword $(shell go env CC))),-race)
# The detector is for our code. On SQLite's it would cost minutes.
RACE_FLAGS = $(RACE) -gcflags='modernc.org/sqlite/lib=-race=false -d=checkptr=0'
# These run the product in other processes, or start no goroutine.
NO_RACE = ./bench ./cmd/... $(filter-out ./e2e/console/ ./e2e/mcpsdk/ ./e2e/testdata/,./e2e $(wildcard ./e2e/*/)) ./did ./grant ./internal/cli ./internal/wire/jws ./internal/server/policy ./internal/agent/project \
	./internal/draft/... ./internal/setup/mcpinit
# These judge what succeeds under faults and floods, and need the machine to themselves.
ALONE = ./e2e/fault ./e2e/overload

# Where scripts/setup puts the programs that the system lacks.
MANDAT_TEST_TOOLS ?= .tools
override MANDAT_TEST_TOOLS := $(abspath $(MANDAT_TEST_TOOLS))
export MANDAT_TEST_TOOLS
export PATH := $(MANDAT_TEST_TOOLS)/node/bin:$(MANDAT_TEST_TOOLS)/lint/bin:$(PATH)

# The compiler, linker and linter finish sooner if they collect garbage less often.
LAZY_GC = env GOGC=400 GOMEMLIMIT=3GiB
# Build, test and lint use the same settings, and so share one compilation.
export CGO_ENABLED := 0
export GOFLAGS := $(shell go env GOFLAGS) -trimpath '-toolexec=$(LAZY_GC)'
# The linter caches findings with their absolute paths, and cannot read the nolint comments of a checkout
# that has moved or gone. So each place has its own cache.
export GOLANGCI_LINT_CACHE := $(MANDAT_TEST_TOOLS)/lint-cache/$(firstword $(shell pwd -P | cksum))

PHASE = bash scripts/phase
STRICT = $(if $(filter true,$(CI)),1)
SKIPPED = $(CURDIR)/bin/skipped
GO_TEST = env MANDAT_TEST_STRICT=$(STRICT) MANDAT_TEST_SKIPPED="$(SKIPPED)" MANDAT_TEST_BINARY="$(CURDIR)/bin/mandat" go test -count=1 -vet=off -timeout=15m $(TESTFLAGS)
selected = $(shell go list $(PACKAGES))
alone = $(filter $(shell go list $(ALONE)),$(selected))
raced = $(if $(RACE),$(filter-out $(shell go list $(NO_RACE)),$(selected)))
unraced = $(filter-out $(raced) $(alone),$(selected))

build:
	@$(PHASE) build go build -o bin/mandat ./cmd/mandat

setup:
	@mkdir -p bin && : >"$(SKIPPED)"
	@MANDAT_TEST_SKIPPED="$(SKIPPED)" $(PHASE) setup bash scripts/setup $(PARTS) $(if $(STRICT),,|| true)

# After the build, with which it shares the compiled libraries.
released: setup build
	@MANDAT_TEST_SKIPPED="$(SKIPPED)" $(PHASE) 'the released program' bash scripts/setup released $(if $(STRICT),,|| true)

test: released
	@$(if $(selected),,echo "No package matches $(PACKAGES)."; exit 1)
	@$(if $(raced),CGO_ENABLED=1 $(PHASE) 'tests with the race detector' $(GO_TEST) $(RACE_FLAGS) $(raced))
	@$(if $(unraced),$(PHASE) 'tests without it' $(GO_TEST) $(unraced))
	@$(if $(alone),$(PHASE) 'fault and overload tests' $(GO_TEST) -p 1 $(alone))
	@bash scripts/skipped "$(SKIPPED)"
	@$(if $(RACE),,echo "The race detector was off: it needs a C compiler, and RACE=-race.")

# golangci-lint runs go vet's analyzers too.
lint:
	@bash scripts/setup lint
	@$(PHASE) go.mod bash scripts/check-modules
	@$(LAZY_GC) $(PHASE) golangci-lint golangci-lint run --allow-serial-runners $(PACKAGES)

fuzz:
	@bash scripts/fuzz $(FUZZTIME) $(PACKAGES)

-include mk/*.mk
