package logs

import (
	"path/filepath"

	"github.com/umwelt-dev/umwelt/ipc"
)

// EgressRecord is one line of egress.jsonl.
type EgressRecord struct {
	Version int    `json:"v"`
	Run     string `json:"run"`
	ipc.EgressEntry
}

// Egress is a project's log of requests, allowed or not.
type Egress struct{ File }

// EgressIn returns the egress log in a project's state directory.
func EgressIn(stateDir string) Egress {
	return Egress{File{Path: filepath.Join(stateDir, "egress.jsonl")}}
}

// Record appends entries, without waiting for the disk.
func (e Egress) Record(run string, entries []ipc.EgressEntry) error {
	records := make([]EgressRecord, len(entries))
	for i, entry := range entries {
		records[i] = EgressRecord{formatVersion, run, entry}
	}
	return appendRecords(e.File, false, records...)
}
