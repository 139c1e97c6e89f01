// Package policy parses umwelt's configuration and decides what it allows or
// denies. It touches no file and no socket: each decision is a plain
// function of its arguments, and denies whatever nothing allows.
//
// Three files apply, each unable to widen the one before it: the root-owned
// [Floor], the [User]'s, and the accepted copy of the [Project]'s.
package policy
