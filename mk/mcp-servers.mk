# make lock-mcp-servers   pin the newest releases of the Python servers that e2e/mcpservers runs

.PHONY: lock-mcp-servers

lock-servers = printf '%s\n' $2 | "$(MANDAT_TEST_TOOLS)/uv/bin/uv" pip compile --quiet --upgrade --universal \
	--python-version 3.11 --no-header --no-annotate - -o e2e/mcpservers/testdata/$1.txt

# The SQLite server does not start on version 2 of the SDK, which the others need.
lock-mcp-servers:
	@bash scripts/setup uv
	$(call lock-servers,current,mcp-server-git mcp-server-time)
	$(call lock-servers,older,mcp-server-sqlite 'mcp<2')
