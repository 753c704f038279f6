// Package mcpservers guards real MCP servers from npm and PyPI with one "mandat
// init mcp", and compares what the official client gets before and after.
// "scripts/setup mcp-servers" installs them from the lock files in testdata.
package mcpservers
