// Package files implements the file tools: read, write, edit, glob and grep.
package files

import (
	"context"
	"errors"

	"github.com/umwelt-dev/umwelt/ipc"
)

// MaxThreads is the most goroutines, over all calls of one [Tools], that are
// in file system calls at once.
const MaxThreads = 8

// Tools performs the file tools. It is safe for concurrent use.
type Tools struct{ workspace, home string }

// New returns tools for which a relative path starts at workspace and "~/" is home.
func New(workspace, home string) *Tools { return &Tools{workspace, home} }

// Read is not implemented yet.
func (t *Tools) Read(context.Context, ipc.ReadRequest) (ipc.FileResult, error) {
	return ipc.FileResult{}, errors.ErrUnsupported
}

// Write is not implemented yet.
func (t *Tools) Write(context.Context, ipc.WriteRequest) (ipc.FileResult, error) {
	return ipc.FileResult{}, errors.ErrUnsupported
}

// Edit is not implemented yet.
func (t *Tools) Edit(context.Context, ipc.EditRequest) (ipc.FileResult, error) {
	return ipc.FileResult{}, errors.ErrUnsupported
}

// Glob is not implemented yet.
func (t *Tools) Glob(context.Context, ipc.GlobRequest) (ipc.FileResult, error) {
	return ipc.FileResult{}, errors.ErrUnsupported
}

// Grep is not implemented yet.
func (t *Tools) Grep(context.Context, ipc.GrepRequest) (ipc.FileResult, error) {
	return ipc.FileResult{}, errors.ErrUnsupported
}
