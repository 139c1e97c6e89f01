// Package opencode confines OpenCode to umwelt's tools, and starts it.
package opencode

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/umwelt-dev/umwelt/internal/spawn"
)

// Setup ties the user's OpenCode to one copy of umwelt.
type Setup struct {
	// Finder finds opencode, outside anything that an agent can write.
	Finder spawn.Finder
	// Agentd is the absolute path of umwelt-agentd.
	Agentd string
	// StateDir is umwelt's state directory. It keeps the record of what
	// Install changed.
	StateDir string
	// Out takes messages for the person.
	Out io.Writer
}

var errUnsupported = fmt.Errorf("setting up OpenCode: %w", errors.ErrUnsupported)

// Install adds umwelt's server and policy to the user's configuration.
func (s Setup) Install(context.Context) error { return errUnsupported }

// Uninstall takes back what Install changed.
func (s Setup) Uninstall(context.Context) error { return errUnsupported }

// Check reports why OpenCode is not confined to umwelt's tools.
func (s Setup) Check(context.Context) error { return errUnsupported }

// Launch checks the policy, then runs OpenCode in workspace and waits for it.
func (s Setup) Launch(context.Context, string, []string) (int, error) { return 0, errUnsupported }
