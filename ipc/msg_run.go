package ipc

import "time"

// The life of a run. sandboxd performs these.
const (
	// Hold starts the run if need be, and keeps it open while this connection
	// lasts. Every operation that acts in the sandbox needs it first.
	Hold Op[None, RunInfo] = "hold"
	// Up is a hold that outlasts the connection.
	Up Op[UpRequest, RunInfo] = "up"
	// Down ends the run, whoever holds it, and replies when it is gone.
	Down Op[None, None] = "down"
	// ReleaseAgents drops the agents' holds, and replies when the run has
	// ended or something else is known to hold it.
	ReleaseAgents Op[None, None] = "release-agents"
	// GetStatus starts nothing.
	GetStatus Op[None, Status] = "status"
)

// Event is something that a call reports before its reply. One field is set.
type Event struct {
	// Started is the id of a [Run].
	Started string `json:"started,omitempty"`
	// Notice is something that umwelt has to tell the caller beside the result.
	Notice string `json:"notice,omitempty"`
	// Question means that the call now waits for a person.
	Question *Question `json:"question,omitempty"`
	// Ended is an event of [Watch].
	Ended Lease `json:"ended,omitempty"`
}

// UpRequest may make the hold temporary.
type UpRequest struct {
	// UntilAgent passes the hold to the next agent that uses the run.
	UntilAgent bool `json:"until_agent,omitempty"`
}

// RunInfo identifies a run.
type RunInfo struct {
	ID        string    `json:"id"`
	Started   time.Time `json:"started"`
	Container string    `json:"container"`
}

// Status describes a project. Without a Run, it describes the next one.
type Status struct {
	Workspace string   `json:"workspace"`
	Run       *RunInfo `json:"run"`
	Holders   Holders  `json:"holders"`
	// Image is empty when the root is the host's /usr.
	Image  string  `json:"image,omitempty"`
	Caps   Caps    `json:"caps"`
	Mounts []Mount `json:"mounts"`
	// Widenings is everything that stands between this sandbox and a closed one.
	Widenings []Widening `json:"widenings"`
	Questions []Question `json:"questions"`
	Jobs      []Job      `json:"jobs"`
	// Changed lists the files, changed during this run, that the host may execute.
	Changed  []string `json:"changed"`
	Warnings []string `json:"warnings"`
}

// Holders counts what keeps a run open.
type Holders struct {
	Up       bool `json:"up"`
	Agents   int  `json:"agents"`
	Commands int  `json:"commands"`
}

// Caps are a run's resource limits. Tmp always binds; the others only when
// Enforced.
type Caps struct {
	Enforced bool    `json:"enforced"`
	Memory   int64   `json:"memory_bytes"`
	Pids     int64   `json:"pids"`
	CPUs     float64 `json:"cpus"`
	Tmp      int64   `json:"tmp_bytes"`
}

// Mount is a path of the host that the sandbox sees, or is kept from.
type Mount struct {
	Path string    `json:"path"`
	Kind MountKind `json:"kind"`
}

// MountKind says why a [Mount] is there. Grants are listed as widenings.
type MountKind string

// The kinds of mount.
const (
	MountWorkspace MountKind = "workspace"
	MountReadOnly  MountKind = "mount"
	MountCache     MountKind = "cache"
	MountPinned    MountKind = "pinned"
	MountHidden    MountKind = "hidden"
)
