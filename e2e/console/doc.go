// Package console tests the console's pages over HTTP, and in Chromium.
package console
