//go:build ignore

// This program writes the manual pages of umwelt's commands into a directory.
// The tag keeps it out of `go install ./...`.
package main

import (
	"log"
	"os"

	"github.com/umwelt-dev/umwelt/internal/cli"
	"github.com/umwelt-dev/umwelt/packaging/mangen"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: go run packaging/mangen/main.go DIR")
	}
	if err := mangen.WritePages(os.Args[1], cli.Root()); err != nil {
		log.Fatal(err)
	}
}
