// Command umwelt-init is the first process of an umwelt sandbox.
package main

import (
	"fmt"
	"os"

	"github.com/umwelt-dev/umwelt/internal/pid1"
)

func main() {
	if err := pid1.Run(); err != nil {
		fmt.Fprintln(os.Stderr, "umwelt-init:", err)
		os.Exit(1)
	}
}
