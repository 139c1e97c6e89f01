// Package script drives real OpenCode on the throwaway host, with a scripted
// model in place of a real one, and a scripted person to answer forms.
//
// OpenCode exits 0 even when its tools fail, so tests assert on what the model
// was sent.
package script

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"sync"
	"testing"

	h "github.com/umwelt-dev/umwelt/tests/harness"
)

// Call is a tool call for the model to make.
type Call struct {
	// Tool is the name that OpenCode offers it under.
	Tool string
	Args h.Args
}

// Umwelt calls one of umwelt's tools.
func Umwelt(tool string, args h.Args) Call { return Call{"umwelt_" + tool, args} }

// Exec runs a command in the sandbox.
func Exec(command string) Call { return Umwelt("exec", h.Args{"command": command}) }

// Transcript is what the model was sent in one conversation.
type Transcript struct {
	// Tools holds each name that was offered at any turn, sorted.
	Tools []string
	// Results holds the text that came back from each call, in order.
	Results []string
	// Prompt is all else that the model could read at its first turn.
	Prompt string
	// Raw is every request, as it arrived.
	Raw string
}

// Model is a chat completions server that makes one call a turn, then stops.
type Model struct {
	t testing.TB
	// URL is its base URL.
	URL string

	mu    sync.Mutex
	calls []Call
	seen  Transcript
}

// NewModel serves a model on loopback until the test ends.
func NewModel(t testing.TB) *Model {
	m := &Model{t: t}
	server := httptest.NewServer(http.HandlerFunc(m.serve))
	t.Cleanup(server.Close)
	m.URL = server.URL + "/v1"
	return m
}

// Script sets the calls of the next conversation, and forgets the last.
func (m *Model) Script(calls ...Call) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.calls, m.seen = calls, Transcript{}
}

// Transcript returns the conversation so far.
func (m *Model) Transcript() Transcript {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.seen
}

type request struct {
	Tools    []struct{ Function struct{ Name string } }
	Messages []struct {
		Role    string
		Content text
	}
}

// text is a message's content. Content that has parts is kept as JSON.
type text string

func (t *text) UnmarshalJSON(data []byte) error {
	if json.Unmarshal(data, (*string)(t)) != nil {
		*t = text(data)
	}
	return nil
}

func (m *Model) serve(w http.ResponseWriter, r *http.Request) {
	var req request
	body, err := io.ReadAll(r.Body)
	if err == nil {
		err = json.Unmarshal(body, &req)
	}
	if err != nil {
		m.t.Errorf("the model cannot read %s %s: %v", r.Method, r.URL, err)
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	delta, reason := `{"content": "Done."}`, "stop"
	if turn, call := m.record(req, body); call != nil {
		args, err := json.Marshal(call.Args)
		if err != nil {
			m.t.Error(err)
		}
		quoted, _ := json.Marshal(string(args))
		delta = `{"tool_calls": [{"index": 0, "id": "call_` + strconv.Itoa(turn) + `", "type": "function", "function": ` +
			fmt.Sprintf(`{"name": %q, "arguments": %s}}]}`, call.Tool, quoted)
		reason = "tool_calls"
	}
	w.Header().Set("Content-Type", "text/event-stream")
	fmt.Fprintf(w, "data: {\"choices\": [{\"index\": 0, \"delta\": %s}]}\n\n", delta)
	fmt.Fprintf(w, "data: {\"choices\": [{\"index\": 0, \"delta\": {}, \"finish_reason\": %q}]}\n\ndata: [DONE]\n\n", reason)
}

// record notes a request, and returns the call that is due, if any.
func (m *Model) record(req request, body []byte) (turn int, call *Call) {
	m.mu.Lock()
	defer m.mu.Unlock()
	first := m.seen.Raw == ""
	m.seen.Raw += string(body) + "\n"
	tools := slices.Clone(m.seen.Tools)
	for _, tool := range req.Tools {
		tools = append(tools, tool.Function.Name)
	}
	slices.Sort(tools)
	m.seen.Tools = slices.Compact(tools)
	m.seen.Results = nil
	for _, message := range req.Messages {
		if message.Role == "tool" {
			m.seen.Results = append(m.seen.Results, string(message.Content))
		} else if first {
			m.seen.Prompt += string(message.Content) + "\n"
		}
	}
	if turn = len(m.seen.Results); turn < len(m.calls) {
		call = &m.calls[turn]
	}
	return turn, call
}
