package ipc

import "time"

// HostactSocket is where hostactd listens. Any local user may connect, so a
// connection is small and short: dial, make a call or two, and close. One that
// is kept open while a person decides will have been dropped.
const HostactSocket = "/run/umwelt/hostactd.sock"

// All that hostactd performs. It knows the caller from the kernel.
const (
	// ListActions replies with the actions that the caller may run, by name.
	ListActions Op[None, []Action] = "list-actions"
	// RunAction runs one, after any that is under way. Once started, an action
	// is not cancelled. With no digest nothing runs, so that is the way to
	// learn, and have logged, why a name is not on the list.
	RunAction Op[RunActionRequest, ActionResult] = "run-action"
)

// MaxActionOutput bounds the bytes that are kept of an action's output.
const MaxActionOutput = 32 << 10

// Action is a fixed command from the root-owned policy.
type Action struct {
	Name        string `json:"name"`
	Description string `json:"description"`
	// Command is the exact argument list. No shell reads it.
	Command []string      `json:"command"`
	RunAs   string        `json:"run_as"`
	Timeout time.Duration `json:"timeout_ns"`
	// Digest changes whenever any of the above does.
	Digest string `json:"digest"`
	// Fault says why it would be refused now, in which case ask nobody.
	Fault string `json:"fault,omitempty"`
}

// RunActionRequest names an action and the definition of it that was shown.
type RunActionRequest struct {
	Name   string `json:"name"`
	Digest string `json:"digest"`
}

// ActionResult is how an action ended.
type ActionResult struct {
	// ExitCode is 128 plus the signal's number if a signal ended it.
	ExitCode int  `json:"exit_code"`
	TimedOut bool `json:"timed_out"`
	// Output is standard output and error together. Past [MaxActionOutput] it
	// is the head and the tail, with a line between that says what was dropped.
	Output string `json:"output"`
}
