package ipc

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/yamux"
	"golang.org/x/sys/unix"
)

// sides opens a connection as each of the two roles.
var sides = map[string]func(io.ReadWriteCloser) error{
	"server": func(conn io.ReadWriteCloser) error { return Serve(context.Background(), conn, nil) },
	"client": func(conn io.ReadWriteCloser) error {
		c, err := NewClient(conn)
		if err == nil {
			<-c.Done()
		}
		return err
	},
}

func TestTheGreetingDecidesWhetherToGoOn(t *testing.T) {
	for side, open := range sides {
		greetWith := func(t *testing.T, theirs string) error {
			near, far := socketPair(t, unix.SOCK_STREAM)
			_, err := io.WriteString(far, theirs)
			must(t, errors.Join(err, far.CloseWrite()))
			opened := background(func() error { return open(near) })
			// This returns only once the connection has been closed.
			if ours, _ := io.ReadAll(far); string(ours) != "umwelt 0001\n" {
				t.Errorf("our greeting was %q", ours)
			}
			return await(t, "the greeting", opened)
		}
		t.Run(side, func(t *testing.T) {
			must(t, greetWith(t, "umwelt 0001\n"))
			err := greetWith(t, "umwelt 0002\n")
			if mismatch, ok := errors.AsType[*VersionError](err); !ok || mismatch.Peer != 2 {
				t.Errorf("another version gave %v", err)
			}
			wantMessage(t, err, "version 2, and this program speaks version 1")
			wantMessage(t, greetWith(t, "Last login:\x1b"), `not umwelt: it began with "Last login:\x1b"`)
			wantError(t, greetWith(t, "umwelt 00"), ErrNotStarted)
			wantError(t, greetWith(t, ""), ErrNotStarted)
		})
	}
}

// withFakeClock runs a test in which time passes only when all else waits.
// yamux pools its timers, and those of one clock are no use under another.
func withFakeClock(t *testing.T, test func(*testing.T)) {
	emptyPools := func() { runtime.GC(); runtime.GC() }
	emptyPools()
	defer emptyPools()
	synctest.Test(t, test)
}

// memoryPipe is a connection with no buffer, whose far end has taken our
// greeting and answered with theirs.
func memoryPipe(theirs string) (near, far net.Conn) {
	near, far = net.Pipe()
	go func() {
		_, _ = io.CopyN(io.Discard, far, int64(len(ourGreeting)))
		_, _ = io.WriteString(far, theirs)
	}()
	return near, far
}

var ourGreeting = fmt.Sprintf(greeting, Version)

func TestASilentPeerIsDropped(t *testing.T) {
	for side, open := range sides {
		t.Run(side, func(t *testing.T) {
			withFakeClock(t, func(t *testing.T) {
				near, _ := memoryPipe("")
				wantError(t, open(near), ErrNotStarted)
			})
		})
	}
}

func TestServeDoesNotWaitOutASilentPeerToStop(t *testing.T) {
	withFakeClock(t, func(t *testing.T) {
		near, _ := memoryPipe("")
		ctx, cancel := context.WithCancel(t.Context())
		served := background(func() error { return Serve(ctx, near, nil) })
		synctest.Wait()
		cancel()
		synctest.Wait()
		if len(served) == 0 {
			t.Error("Serve is still waiting for a greeting")
		}
		wantError(t, <-served, ErrNotStarted)
	})
}

func TestAPeerThatStopsReadingLosesTheConnection(t *testing.T) {
	for side, open := range map[string]func(net.Conn){
		"server": func(conn net.Conn) { _ = Serve(context.Background(), conn, Table{flooding}) },
		"client": func(conn net.Conn) {
			if c, err := NewClient(conn); err == nil {
				_, _ = echo.Call(context.Background(), c, word{})
				<-c.Done()
			}
		},
	} {
		t.Run(side, func(t *testing.T) {
			withFakeClock(t, func(t *testing.T) {
				near, far := memoryPipe(ourGreeting)
				defer far.Close()
				ended := background(func() error { open(near); return nil })
				synctest.Wait()
				if side == "server" {
					_, err := far.Write(opening(1, frame(frameRequest, "flood {}")))
					must(t, err)
				}
				// Take the stream's first header, and nothing of what follows.
				_, err := io.CopyN(io.Discard, far, yamuxHeaderSize)
				must(t, err)

				time.Sleep(writeTimeout - time.Second)
				if len(ended) > 0 {
					t.Fatal("the connection ended early")
				}
				time.Sleep(2 * time.Second)
				if len(ended) == 0 {
					t.Fatal("the connection is still open")
				}
			})
		})
	}
}

// opening is the yamux frame that opens a stream and carries its first bytes.
func opening(stream byte, data []byte) []byte {
	return append([]byte{0, yamuxData, 0, 1, 0, 0, 0, stream, 0, 0, byte(len(data) >> 8), byte(len(data))}, data...)
}

func TestAPingEndsTheConnection(t *testing.T) {
	for side, open := range sides {
		t.Run(side, func(t *testing.T) {
			near, far := socketPair(t, unix.SOCK_STREAM)
			opened := background(func() error { return open(near) })
			if _, err := rawSession(t, far, yamux.Client).Ping(); err == nil {
				t.Error("the ping was answered")
			}
			must(t, await(t, "the end of the connection", opened))
		})
	}
}

// trickle is a connection that delivers one byte at a time.
type trickle struct{ net.Conn }

func (c trickle) Read(p []byte) (int, error) { return c.Conn.Read(p[:1]) }

func TestOutputThatLooksLikeAPingIsOnlyOutput(t *testing.T) {
	pings := bytes.Repeat([]byte{yamuxPing}, 100)
	conn, _ := serve(t, flood.Handle(func(_ context.Context, call *Call, _ None) (None, error) {
		_, err := call.Stdout().Write(pings)
		return None{}, err
	}))
	var got bytes.Buffer
	must(t, await(t, "the call", start(t.Context(), flood, newClient(t, trickle{conn}), Listener{Stdout: &got})))
	if !bytes.Equal(got.Bytes(), pings) {
		t.Fatalf("got %q", &got)
	}
}

func TestThePeerIsKnownFromTheKernel(t *testing.T) {
	near, _ := socketPair(t, unix.SOCK_STREAM)
	want := Peer{PID: os.Getpid(), UID: os.Getuid(), GID: os.Getgid()}
	if got, err := SameUser(near); err != nil || got != want {
		t.Errorf("got %+v, %v, want %+v", got, err, want)
	}
	near.Close()
	_, err := SameUser(near)
	wantMessage(t, err, "reading the peer's credentials")
}

func TestASocketWithNoPeerIsNotTheSameUser(t *testing.T) {
	conn, err := net.ListenUnixgram("unixgram", &net.UnixAddr{Name: t.TempDir() + "/s"})
	must(t, err)
	defer conn.Close()
	_, err = SameUser(conn)
	wantMessage(t, err, fmt.Sprintf("not to uid %d", os.Getuid()))
}
