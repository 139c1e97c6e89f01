package hostact

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/umwelt-dev/umwelt/ipc"
	h "github.com/umwelt-dev/umwelt/tests/harness"
)

func TestLogIsWrittenBeforeTheActionAndHoldsNoOutput(t *testing.T) {
	o := start(t)
	o.script("peek", "cat "+logDir+"/actions.jsonl; echo confidential; exit 4")
	h.Contains(t, o.run("peek").Output, `"v":1`, `"event":"start"`, "confidential")

	all := records(t, "actions.jsonl")
	h.Equal(t, len(all), 2)
	first, last := all[0], all[1]
	h.Equal(t, fmt.Sprint(first.Action, first.Command, first.RunAs), "peek["+scratch+"/peek.sh]root")
	h.Equal(t, [2]int{first.UID, first.PID}, [2]int{o.user.UID, os.Getpid()})
	h.Equal(t, last.Event+last.ID, "end"+first.ID)
	h.Equal(t, *last.ExitCode, 4)
	h.Lacks(t, read(t, logDir+"/actions.jsonl"), "confidential")
	h.Equal(t, o.user.Sh("stat -c %U:%a "+logDir), "root:700\n")
	info, err := os.Stat(logDir + "/actions.jsonl")
	h.Must(t, err)
	h.Equal(t, info.Mode(), 0o600)
}

func TestNoRecordNoAction(t *testing.T) {
	o := start(t)
	req := o.shown("mark")
	h.Must(t, os.MkdirAll(logDir+"/actions.jsonl", 0o700))
	o.refuses(o.user, req, "cannot be logged")
	h.Must(t, os.RemoveAll(logDir))

	o.user.Mkdir(logDir)
	_, err := call(o.user, ipc.RunAction, req)
	h.Contains(t, fmt.Sprint(err), "cannot be logged", "belongs to uid")
	h.Equal(t, exists(marker), false)
	h.Must(t, os.Remove(logDir)) // so nothing was written there
	o.works()
}

func TestTornLineDoesNotSpoilTheNext(t *testing.T) {
	o := start(t)
	h.Must(t, os.Mkdir(logDir, 0o700))
	h.Must(t, os.WriteFile(logDir+"/actions.jsonl", []byte(`{"time":"20`), 0o600))
	o.works()
	h.Equal(t, len(records(t, "actions.jsonl")), 2)
}

func TestRefusalsNeitherFillTheDiskNorPushOutActions(t *testing.T) {
	o := start(t)
	o.works()
	long := ipc.RunActionRequest{Name: strings.Repeat("x", 4000)}
	for range 7 {
		o.refuses(o.user, long, "there is no host action")
		if size := len(read(t, logDir+"/refusals.jsonl")); size > 500 {
			t.Fatalf("the log has %d bytes after one refusal", size)
		}
		h.Must(t, os.Truncate(logDir+"/refusals.jsonl", 8<<20)) // stands for many more
	}
	files, err := filepath.Glob(logDir + "/refusals*")
	h.Must(t, err)
	h.Equal(t, len(files), 5)
	h.Equal(t, len(records(t, "actions.jsonl")), 2)
}
