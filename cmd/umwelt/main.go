// Command umwelt is the person's way to a project's sandbox.
package main

import (
	"os"

	"github.com/umwelt-dev/umwelt/internal/cli"
)

func main() { os.Exit(cli.Main()) }
