# make test-frameworks-typescript   the TypeScript adapters through their conformance scenario, then tsc and eslint on them

.PHONY: test-frameworks-typescript

TS_CONFORMANCE := sdk/typescript/conformance
# VoltAgent needs an older AI SDK than the rest, so it has a folder of its own.
TS_FOLDERS := $(TS_CONFORMANCE) $(TS_CONFORMANCE)/voltagent
# `make lint-sdks` checks the adapter for the AI SDK, which the example uses too.
TS_ADAPTERS := $(patsubst %,sdk/typescript/src/frameworks/%.ts,mastra openai-agents voltagent)

test-frameworks: test-frameworks-typescript

# Each folder gets a copy of the package, which finds the frameworks there as it does in a user's project.
# VoltAgent's own timers would keep a finished test alive.
test-frameworks-typescript: build
	@$(PHASE) 'setup, TypeScript frameworks' bash scripts/setup node npm frameworks-typescript
	@$(NPM_BIN)/tsc -p sdk/typescript/tsconfig.build.json
	@for copy in $(TS_FOLDERS:%=%/node_modules/mandat); do \
		rm -rf $$copy && mkdir $$copy && cp -R sdk/typescript/package.json sdk/typescript/dist $$copy || exit; done
	@MANDAT_BINARY="$(CURDIR)/bin/mandat" $(PHASE) 'TypeScript frameworks' \
		node --test --test-force-exit --test-reporter=spec $(wildcard $(TS_FOLDERS:%=%/*.test.js))
	@$(PHASE) 'tsc, adapters' sh -c '$(foreach folder,$(TS_FOLDERS),$(NPM_BIN)/tsc -p $(folder) &&) true'
	@$(PHASE) 'eslint, adapters' $(NPM_BIN)/eslint -c sdk/typescript/eslint.config.js $(TS_ADAPTERS)
