package cli

import (
	"syscall"
	"time"

	"golang.org/x/term"
)

// whileSlow tells a person at a terminal what umwelt is waiting for, unless
// done is called soon. Scripts never see it.
func whileSlow(what string) (done func()) {
	const soon = 2 * time.Second
	if !term.IsTerminal(syscall.Stderr) {
		return func() {}
	}
	timer := time.AfterFunc(soon, func() { warn(what + "...") })
	return func() { timer.Stop() }
}
