// Package sdks tests the Python and TypeScript clients against real servers.
package sdks
