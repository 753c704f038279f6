# make test-frameworks   every framework's adapter through the conformance scenario; `make test` leaves them out
# make lock-frameworks   pin the newest releases of the Python frameworks

.PHONY: test-frameworks test-frameworks-python lock-frameworks

FRAMEWORKS := $(MANDAT_TEST_TOOLS)/frameworks
LOCKS := sdk/python/conformance/locks
# CrewAI and Semantic Kernel need older libraries than the rest, so they have an environment of their own.
common_ADAPTERS := autogen haystack langchain openai_agents pydantic_ai
common_OTHERS := 'a2a-sdk[http-server]' uvicorn autogen-ext langgraph-checkpoint-sqlite 'mcp>=2'
older_ADAPTERS := crewai semantic_kernel
older_OTHERS := 'mcp<2'
common_TESTS := $(common_ADAPTERS) a2a mcp
older_TESTS := $(older_ADAPTERS) mcp
common_EXAMPLES := examples/a2a examples/langchain

test-frameworks: test-frameworks-python

test-frameworks-python: test-frameworks-common test-frameworks-older

test-frameworks-common test-frameworks-older: test-frameworks-%: build
	@$(PHASE) 'setup, $* frameworks' bash scripts/setup node npm frameworks-$*
	@MANDAT_BINARY="$(CURDIR)/bin/mandat" $(PHASE) '$* frameworks' "$(FRAMEWORKS)/$*/bin/python" -m pytest -q --tb=short \
		-p no:cacheprovider $(patsubst %,sdk/python/conformance/test_%.py,$($*_TESTS))
	@$(PHASE) 'mypy, $* adapters' "$(FRAMEWORKS)/$*/bin/mypy" --strict --cache-dir "$(FRAMEWORKS)/$*/mypy-cache" \
		$(patsubst %,sdk/python/src/mandat/%.py,$($*_ADAPTERS)) $($*_EXAMPLES)

lock = printf '%s\n' pytest mypy $($1_OTHERS) | "$(MANDAT_TEST_TOOLS)/uv/bin/uv" pip compile --quiet --upgrade --universal \
	--python-version 3.11 --no-header --no-annotate $(addprefix --extra=,$(subst _,-,$($1_ADAPTERS))) sdk/python/pyproject.toml - -o $(LOCKS)/$1.txt

lock-frameworks:
	@bash scripts/setup uv
	$(call lock,common)
	$(call lock,older)
