// Package mcpsdk tests sdk/mandatmcp, connect and the gateway's pool of
// processes against the official MCP Go SDK.
package mcpsdk
