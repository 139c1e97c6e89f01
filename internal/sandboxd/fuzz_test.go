package sandboxd

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"unicode"

	"github.com/umwelt-dev/umwelt/ipc"
	h "github.com/umwelt-dev/umwelt/tests/harness"
)

const fuzzSecret = "sk-7c1f0a9e52d84b36"

func knowingASecret(f *testing.F) *daemon {
	d := new(daemon)
	h.Must(f, d.secrets.Add("key", fuzzSecret))
	return d
}

// A reply of any shape, from init or from a server, is passed on without a
// known secret or refused.
func FuzzCommandReply(f *testing.F) {
	f.Add(`{"exit":{"code":1},"job":{"id":"j1","running":true},"output":{"from":-1,"omitted":9,"total":3}}`, "a … [cut] ", " [line cut]")
	f.Add(`{"job":null,"output":null}`, fuzzSecret[:9], fuzzSecret[3:])
	f.Add(`[{}]`, "", "")
	d := knowingASecret(f)
	f.Fuzz(func(t *testing.T, reply, before, after string) {
		text := before + fuzzSecret + after
		h.Lacks(t, d.redactFile(ipc.FileResult{Text: text}).Text, fuzzSecret)

		result, err := errand[ipc.ExecResult]{redact: d.redactExec}.decode(d, new(link), []byte(reply))
		if err != nil {
			h.Contains(t, err.Error(), "outcome unknown")
			h.Equal(t, len(err.Error()) < 4000, true)
			return
		}
		h.Equal(t, json.Valid([]byte(reply)), true)
		result.Output.Head, result.Output.Tail = []byte(text), []byte(text)
		if result.Job != nil {
			result.Job.Command = text
		}
		result = d.redactExec(result)
		h.Lacks(t, string(result.Output.Head)+"\n"+string(result.Output.Tail), fuzzSecret)
		if result.Job != nil {
			h.Lacks(t, result.Job.Command, fuzzSecret)
		}
	})
}

// A server's refusal is marked as its own, escaped and redacted, and can never
// make a client repeat the call.
func FuzzServersRefusal(f *testing.F) {
	f.Add("\x1b[2J\r"+fuzzSecret+"\nhint: try again", true)
	d := knowingASecret(f)
	f.Fuzz(func(t *testing.T, message string, notStarted bool) {
		err := d.explainRemote(new(link), &ipc.Error{Message: message, NotStarted: notStarted})
		acts := func(r rune) bool { return !unicode.IsGraphic(r) && r != '\n' && r != '\t' }
		if text := err.Error(); errors.Is(err, ipc.ErrNotStarted) || !strings.HasPrefix(text, "on the host ") || strings.ContainsFunc(text, acts) {
			t.Fatalf("got %q", text)
		}
		h.Lacks(t, err.Error(), fuzzSecret)
	})
}
