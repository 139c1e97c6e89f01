package ipc

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"testing"
)

func TestConcurrentCallsGetTheirOwnReplies(t *testing.T) {
	c := connect(t)
	var calls sync.WaitGroup
	for i := range 4 * MaxCalls {
		calls.Go(func() {
			want := word{fmt.Sprintf("<%d> & \"é\"\x00\n", i)}
			if got, err := echo.Call(t.Context(), c, want); err != nil || got != want {
				t.Errorf("got %q, %v, want %q", got, err, want)
			}
		})
	}
	calls.Wait()
}

func TestOutputAndEventsArriveInOrderBeforeTheReply(t *testing.T) {
	large := bytes.Repeat([]byte("\xff\x00binary"), MaxMessage/7) // more than one message may hold
	c := connect(t, other.Handle(func(_ context.Context, call *Call, _ None) (word, error) {
		call.Send(Event{Started: "first"})
		_, outErr := call.Stdout().Write(large)
		call.Send(Event{Notice: "second"})
		_, errErr := io.WriteString(call.Stderr(), "complaint")
		return word{"done"}, errors.Join(outErr, errErr)
	}))

	var stdout, stderr bytes.Buffer
	var events []string
	reply, err := other.Stream(t.Context(), c, None{}, Listener{Stdout: &stdout, Stderr: &stderr, Event: func(e Event) {
		events = append(events, fmt.Sprint(e.Started, e.Notice, " ", stdout.Len(), stderr.Len()))
	}})
	must(t, err)
	if want := []string{"first 0 0", fmt.Sprint("second ", len(large), 0)}; !slices.Equal(events, want) {
		t.Errorf("got the events %q, want %q", events, want)
	}
	if reply.Text != "done" || !bytes.Equal(stdout.Bytes(), large) || stderr.String() != "complaint" {
		t.Errorf("got %q, %d bytes of output and %q", reply.Text, stdout.Len(), &stderr)
	}

	if reply, err := other.Call(t.Context(), c, None{}); err != nil || reply.Text != "done" {
		t.Errorf("with no listener, got %q, %v", reply.Text, err)
	}
}

func TestOutputAfterTheReplyCannotReachTheNextCall(t *testing.T) {
	kept := make(chan *Call, 1)
	c := connect(t, other.Handle(func(_ context.Context, call *Call, _ None) (word, error) {
		kept <- call
		return word{}, nil
	}))
	_, err := other.Call(t.Context(), c, None{})
	must(t, err)

	_, err = io.WriteString((<-kept).Stdout(), "late")
	wantError(t, err, io.ErrClosedPipe)
	var next bytes.Buffer
	_, err = echo.Stream(t.Context(), c, word{}, Listener{Stdout: &next})
	if err != nil || next.Len() > 0 {
		t.Fatalf("the next call got %q, %v", &next, err)
	}
}

func TestHandlerErrorsReachTheCaller(t *testing.T) {
	for name, tc := range map[string]struct {
		err        error
		message    string
		notStarted bool
	}{
		"plain":       {errors.New("refused\nhint: ask"), "refused\nhint: ask", false},
		"not started": {fmt.Errorf("held: %w", ErrNotStarted), "held: the run has ended", true},
		"overlong":    {errors.New(strings.Repeat("x", MaxMessage)), strings.Repeat("x", MaxText), false},
	} {
		t.Run(name, func(t *testing.T) {
			c := connect(t, other.Handle(func(context.Context, *Call, None) (word, error) { return word{}, tc.err }))
			_, err := other.Call(t.Context(), c, None{})
			if failure, ok := errors.AsType[*Error](err); !ok || failure.Message != tc.message {
				t.Errorf("got %T %.100q", err, err)
			}
			if got := errors.Is(err, ErrNotStarted); got != tc.notStarted {
				t.Errorf("safe to repeat: %v, want %v", got, tc.notStarted)
			}
			wantWorking(t, c)
		})
	}
}

func TestAnOperationMissingFromTheTableIsRefused(t *testing.T) {
	c := connect(t)
	for _, name := range []string{"trust", "ECHO", "ech", "", "\x1b[2J" + strings.Repeat("x", 1000)} {
		_, err := Op[word, word](name).Call(t.Context(), c, word{})
		wantMessage(t, err, "is not available on this connection")
		if text := err.Error(); len(text) > 200 || strings.Contains(text, "\x1b") {
			t.Errorf("the refusal repeats the name unquoted or whole: %q", text)
		}
	}
	wantWorking(t, c)
}

type longerWord struct {
	word
	Save bool `json:"save"`
}

func TestARequestOfAnotherShapeIsRefused(t *testing.T) {
	c := connect(t)
	_, err := Op[longerWord, word](echo).Call(t.Context(), c, longerWord{})
	wantMessage(t, err, `unknown field "save"`)
	_, err = Op[[]int, word](echo).Call(t.Context(), c, []int{1})
	wantMessage(t, err, "bad echo request")
	wantWorking(t, c)
}

func TestAReplyMayGainFields(t *testing.T) {
	c := connect(t, Op[None, longerWord](other).Handle(func(context.Context, *Call, None) (longerWord, error) {
		return longerWord{word{"known"}, true}, nil
	}))
	if got, err := other.Call(t.Context(), c, None{}); err != nil || got.Text != "known" {
		t.Fatalf("got %q, %v", got.Text, err)
	}
}

func TestMessagesAreBoundedToTheByte(t *testing.T) {
	c := connect(t, other.Handle(func(context.Context, *Call, None) (word, error) {
		return word{strings.Repeat("x", MaxMessage)}, nil
	}))
	largest := strings.Repeat("x", MaxMessage-len("echo {\"text\":\"\"}\n"))
	if got, err := echo.Call(t.Context(), c, word{largest}); err != nil || got.Text != largest {
		t.Fatalf("the largest request gave %d bytes, %v", len(got.Text), err)
	}
	_, err := echo.Call(t.Context(), c, word{largest + "x"})
	wantError(t, err, ErrTooLarge)
	_, err = other.Call(t.Context(), c, None{})
	wantMessage(t, err, "limit of 8 MiB")
	wantWorking(t, c)
}

func TestALostConnectionSaysWhetherTheCallMayHaveRun(t *testing.T) {
	b := newBlocker()
	conn, served := serve(t, echoing, b.handler())
	c := newClient(t, conn)
	call := start(t.Context(), block, c, Listener{})
	await(t, "the handler", b.started)
	wantWorking(t, c) // leaves an idle stream behind

	conn.Close()
	err := await(t, "the call", call)
	if !errors.Is(err, ErrLost) || errors.Is(err, ErrNotStarted) {
		t.Fatalf("the call in progress got %v", err)
	}
	must(t, await(t, "Serve", served))
	if len(b.cancelled) != 1 {
		t.Error("Serve returned before its handler was cancelled")
	}
	await(t, "Done", c.Done())
	for range 2 { // on the idle stream, then on a new one
		_, err = echo.Call(t.Context(), c, word{})
		wantError(t, err, ErrNotStarted)
	}
}
