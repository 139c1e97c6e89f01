package ipc

import (
	"errors"
	"fmt"
)

var (
	// ErrNotStarted means that a call had no effect, because the connection
	// or the run behind it was already gone. It is safe to repeat.
	ErrNotStarted = errors.New("the run has ended")
	// ErrLost means that the connection broke during a call, which may or may
	// not have taken effect.
	ErrLost = errors.New("the connection broke during the call")
	// ErrTooLarge means that a message exceeds [MaxMessage] and was not sent.
	ErrTooLarge = fmt.Errorf("the message is over umwelt's limit of %d MiB", MaxMessage>>20)

	errMalformed = errors.New("malformed message")
)

// Error is a refusal or failure reported by the serving side. Its message is
// the peer's text: escape it before showing it to a person.
type Error struct {
	Message string `json:"message"`
	// NotStarted carries [ErrNotStarted] across a connection.
	NotStarted bool `json:"not_started,omitempty"`
}

func (e *Error) Error() string { return e.Message }

// Is reports whether e stands for [ErrNotStarted].
func (e *Error) Is(target error) bool { return e.NotStarted && target == ErrNotStarted }

// VersionError reports a peer that speaks another version of the protocol.
type VersionError struct{ Peer int }

func (e *VersionError) Error() string {
	return fmt.Sprintf("the other side speaks protocol version %d, and this program speaks version %d", e.Peer, Version)
}
