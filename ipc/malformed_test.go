package ipc

import (
	"bytes"
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/yamux"
	"golang.org/x/sys/unix"
)

// oversize is the header of a frame one byte over the limit.
func oversize(kind frameKind) []byte { return []byte{byte(kind), 0, MaxMessage >> 16, 0, 1} }

func send(t testing.TB, session *yamux.Session, data []byte) *yamux.Stream {
	t.Helper()
	stream, err := session.OpenStream()
	must(t, err)
	_, _ = stream.Write(data) // the peer may hang up before the write is confirmed
	return stream
}

func TestFramesHaveTheDocumentedBytes(t *testing.T) {
	conn, _ := serve(t, echoing)
	stream := send(t, rawSession(t, conn, yamux.Client), []byte("Q\x00\x00\x00\x12echo {\"text\":\"hi\"}"))
	const want = "R\x00\x00\x00\x0e{\"text\":\"hi\"}\n"
	got := make([]byte, len(want))
	if _, err := io.ReadFull(stream, got); err != nil || string(got) != want {
		t.Fatalf("got %q, %v", got, err)
	}
}

func TestAMalformedRequestEndsItsConnectionOnly(t *testing.T) {
	for name, data := range map[string][]byte{
		"unknown kind":        frame('?', "echo {}"),
		"a reply":             frame(frameReply, "{}"),
		"empty":               frame(frameRequest, ""),
		"no body":             frame(frameRequest, "echo"),
		"half a body":         frame(frameRequest, `echo {"text":`),
		"two bodies":          frame(frameRequest, "echo {} {}"),
		"nested without end":  frame(frameRequest, "echo "+strings.Repeat("[", 50_000)+strings.Repeat("]", 50_000)),
		"over the limit":      oversize(frameRequest),
		"two calls at a time": slices.Concat(frame(frameRequest, "block {}"), frame(frameRequest, "block {}")),
	} {
		t.Run(name, func(t *testing.T) {
			b := newBlocker()
			bystander := connect(t, b.handler())
			conn, served := serve(t, echoing, b.handler())
			session := rawSession(t, conn, yamux.Client)
			send(t, session, data)
			wantError(t, await(t, "Serve", served), errMalformed)
			await(t, "the end of the connection", session.CloseChan())
			wantWorking(t, bystander)
		})
	}
}

func TestARequestCutShortIsNeverServed(t *testing.T) {
	whole := frame(frameRequest, "block {}  ") // still valid JSON when its last bytes are missing
	for size := range len(whole) {
		b := newBlocker()
		conn, served := serve(t, b.handler())
		session := rawSession(t, conn, yamux.Client)

		stream := send(t, session, whole[:size])
		stream.Close()
		if reply, _ := io.ReadAll(stream); len(reply) > 0 {
			t.Fatalf("%d bytes got the reply %q", size, reply)
		}
		// That is how a cancellation looks, so the connection is still good.
		send(t, session, whole)
		await(t, "the whole request's handler", b.started)

		send(t, session, whole[:size])
		session.Close()
		must(t, await(t, "Serve", served))
		if len(b.started) > 0 {
			t.Fatalf("%d bytes of a request were served", size)
		}
	}
}

func TestTooManyStreamsEndTheConnection(t *testing.T) {
	b := newBlocker()
	conn, served := serve(t, b.handler())
	session := rawSession(t, conn, yamux.Client)
	for range 2 * MaxCalls {
		send(t, session, frame(frameRequest, "block {}"))
		await(t, "a handler", b.started)
	}
	_, _ = session.OpenStream()
	wantMessage(t, await(t, "Serve", served), "too many streams")
}

// scriptedServer answers a client's first call with data, and then closes
// that stream.
func scriptedServer(t testing.TB, data []byte) *Client {
	t.Helper()
	near, far := socketPair(t, unix.SOCK_STREAM)
	go func() {
		session, err := newSession(near, yamux.Server)
		if err != nil {
			return
		}
		if stream, err := session.AcceptStream(); err == nil {
			_, _, _ = (&frameReader{r: stream}).next()
			_, _ = stream.Write(data)
			stream.Close()
		}
	}()
	return newClient(t, far)
}

func TestAMalformedReplyEndsTheConnection(t *testing.T) {
	for name, data := range map[string][]byte{
		"unknown kind":   frame('?', "{}"),
		"a request":      frame(frameRequest, "echo {}"),
		"bad reply":      frame(frameReply, "{"),
		"wrong type":     frame(frameReply, `{"text":7}`),
		"bad error":      frame(frameError, "oops"),
		"bad event":      frame(frameEvent, "[]"),
		"over the limit": oversize(frameStdout),
	} {
		t.Run(name, func(t *testing.T) {
			c := scriptedServer(t, data)
			_, err := echo.Call(t.Context(), c, word{})
			wantError(t, err, ErrLost)
			await(t, "the end of the connection", c.Done())
		})
	}
}

func TestAReplyCutShortIsALostCall(t *testing.T) {
	whole := frame(frameReply, `{"text":"hi"}  `)
	for size := range len(whole) {
		_, err := echo.Call(t.Context(), scriptedServer(t, whole[:size]), word{})
		wantError(t, err, ErrLost)
	}
	if got, err := echo.Call(t.Context(), scriptedServer(t, whole), word{}); err != nil || got.Text != "hi" {
		t.Fatalf("the whole reply gave %q, %v", got.Text, err)
	}
}

// slowToHear is a connection whose end is noticed only by writing to it.
type slowToHear struct {
	io.ReadWriteCloser
	ctx    context.Context
	closed context.CancelFunc
}

func (c slowToHear) Read(p []byte) (int, error) {
	n, err := c.ReadWriteCloser.Read(p)
	if err != nil {
		<-c.ctx.Done()
	}
	return n, err
}

func (c slowToHear) Close() error {
	c.closed()
	return c.ReadWriteCloser.Close()
}

func TestARequestThatFindsThePeerGoneIsSafeToRepeat(t *testing.T) {
	ours, theirs := socketPair(t, unix.SOCK_STREAM)
	serving, leave := context.WithCancel(t.Context())
	left := background(func() error { return Serve(serving, theirs, Table{echoing}) })

	ctx, closed := context.WithCancel(t.Context())
	c := newClient(t, slowToHear{ours, ctx, closed})
	wantWorking(t, c)
	leave()
	must(t, <-left)
	must(t, ours.CloseWrite()) // in case the peer's close is still under way
	_, err := echo.Call(t.Context(), c, word{})
	wantError(t, err, ErrNotStarted)
}

func TestAServerThatCallsBackLosesTheConnection(t *testing.T) {
	near, far := socketPair(t, unix.SOCK_STREAM)
	opened := background(func() error { return sides["client"](near) })
	_, _ = rawSession(t, far, yamux.Server).OpenStream()
	must(t, await(t, "the end of the connection", opened))
}

func TestADeclaredLengthReservesNoMemory(t *testing.T) {
	frames := frameReader{r: bytes.NewReader(frame(frameStdout, strings.Repeat("x", MaxMessage))[:100])}
	if _, _, err := frames.next(); err == nil || frames.buf.Cap() > maxChunk {
		t.Fatalf("got %v, holding %d bytes", err, frames.buf.Cap())
	}
}

func TestALargeFrameIsNotKept(t *testing.T) {
	frames := frameReader{r: bytes.NewReader(frame(frameStdout, strings.Repeat("x", MaxMessage)))}
	_, _, err := frames.next()
	must(t, err)
	if _, _, err := frames.next(); !errors.Is(err, io.EOF) || frames.buf.Cap() > maxChunk {
		t.Fatalf("got %v, holding %d bytes", err, frames.buf.Cap())
	}
}

// Whatever follows the greeting, Serve must return once the peer has left,
// with nothing leaked.
func FuzzServe(f *testing.F) {
	f.Add(opening(1, frame(frameRequest, `echo {"text":"hi"}`)))
	f.Add(slices.Concat(opening(1, frame(frameRequest, "flood {}")), opening(3, frame(frameRequest, "nothing null"))))
	f.Add(slices.Concat(opening(1, oversize(frameRequest)), opening(1, nil)))
	f.Add(opening(1, frame(frameRequest, "echo {}"))[:20])
	f.Add([]byte{0, yamuxPing, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0})
	f.Fuzz(func(t *testing.T, data []byte) {
		conn, served := serve(t, echoing, flooding)
		go func() {
			_, _ = conn.Write(append([]byte(ourGreeting), data...))
			_ = conn.CloseWrite()
			_, _ = io.Copy(io.Discard, conn)
		}()
		if err := await(t, "Serve", served); err != nil {
			wantError(t, err, errMalformed)
		}
	})
}

// Whatever a server answers, the call must end in a reply or a known error.
func FuzzReply(f *testing.F) {
	f.Add(frame(frameReply, `{"exit":{"code":1},"output":{"head":"aGk="}}`))
	f.Add(slices.Concat(frame(frameStdout, "out"), frame(frameEvent, `{"notice":"n"}`), frame(frameError, `{"message":"no"}`)))
	f.Add(oversize(frameReply))
	f.Fuzz(func(t *testing.T, data []byte) {
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		defer cancel()
		var out bytes.Buffer
		_, err := Exec.Stream(ctx, scriptedServer(t, data), ExecRequest{}, Listener{Stdout: &out, Stderr: &out})
		if _, refused := errors.AsType[*Error](err); err != nil && !refused {
			wantError(t, err, ErrLost)
		}
		if out.Len() > len(data) {
			t.Fatalf("%d bytes gave %d of output", len(data), out.Len())
		}
	})
}

// The frames read from any bytes must spell out the start of those bytes.
func FuzzFrames(f *testing.F) {
	f.Add(slices.Concat(frame(frameStdout, "out"), frame(frameEvent, ""), oversize(frameReply)))
	f.Fuzz(func(t *testing.T, data []byte) {
		frames := frameReader{r: bytes.NewReader(data)}
		for {
			kind, payload, err := frames.next()
			if err != nil {
				return
			}
			rest, ok := bytes.CutPrefix(data, frame(kind, string(payload)))
			if !ok {
				t.Fatalf("read %q %q from %q", kind, payload, data)
			}
			data = rest
		}
	})
}
