// Mandat is a delegation authority for AI agents. Run "mandat demo" to see it work.
package main

import (
	"os"

	"github.com/mandat/mandat/internal/cli"
)

func main() { os.Exit(cli.Main()) }
