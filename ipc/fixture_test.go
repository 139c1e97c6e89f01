package ipc

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/yamux"
	"golang.org/x/sys/unix"
)

// patience bounds every wait. It only decides how long a failure takes.
const patience = 2 * time.Minute

type word struct {
	Text string `json:"text"`
}

const (
	echo  Op[word, word] = "echo"
	block Op[None, None] = "block"
	flood Op[None, None] = "flood"
	other Op[None, word] = "other"
)

var echoing = echo.Handle(func(_ context.Context, _ *Call, w word) (word, error) { return w, nil })

// flooding prints until its caller leaves.
var flooding = flood.Handle(func(_ context.Context, call *Call, _ None) (None, error) {
	for chunk := make([]byte, 4<<10); ; {
		if _, err := call.Stdout().Write(chunk); err != nil {
			return None{}, err
		}
	}
})

// blocker serves calls that last until they are cancelled or released.
type blocker struct{ started, cancelled, release chan struct{} }

func newBlocker() blocker {
	return blocker{make(chan struct{}, 4*MaxCalls), make(chan struct{}, 4*MaxCalls), make(chan struct{})}
}

func (b blocker) handler() Handler {
	return block.Handle(func(ctx context.Context, _ *Call, _ None) (None, error) {
		b.started <- struct{}{}
		select {
		case <-b.release:
			return None{}, nil
		case <-ctx.Done():
			b.cancelled <- struct{}{}
			return None{}, ctx.Err()
		}
	})
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t testing.TB, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got the error %v, want %v", got, want)
	}
}

func wantMessage(t testing.TB, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Fatalf("got the error %.300v, want one that says %q", err, want)
	}
}

func await[T any](t testing.TB, what string, c <-chan T) T {
	t.Helper()
	select {
	case v := <-c:
		return v
	case <-time.After(patience):
		t.Fatalf("gave up waiting for %s", what)
		panic("unreachable")
	}
}

func eventually(done func() bool) bool {
	for deadline := time.Now().Add(patience); !done(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}

func background(do func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- do() }()
	return result
}

// start makes a call in the background.
func start(ctx context.Context, op Op[None, None], c *Client, l Listener) <-chan error {
	return background(func() error {
		_, err := op.Stream(ctx, c, None{}, l)
		return err
	})
}

func openDescriptors(t testing.TB) int {
	t.Helper()
	entries, err := os.ReadDir("/proc/self/fd")
	must(t, err)
	return len(entries)
}

// checkLeaks fails the test if it ends with more goroutines or descriptors
// than it has now.
func checkLeaks(t testing.TB) {
	t.Helper()
	r, w, err := os.Pipe() // the first of these opens the runtime's own poller
	must(t, err)
	must(t, errors.Join(r.Close(), w.Close()))
	goroutines, descriptors := runtime.NumGoroutine(), openDescriptors(t)
	t.Cleanup(func() {
		if !eventually(func() bool { return runtime.NumGoroutine() <= goroutines }) {
			stacks := make([]byte, 16<<10)
			t.Errorf("goroutines leaked:\n%s", stacks[:runtime.Stack(stacks, true)])
		}
		if !eventually(func() bool { return openDescriptors(t) <= descriptors }) {
			t.Errorf("%d descriptors leaked", openDescriptors(t)-descriptors)
		}
	})
}

// socketPair also checks the test for leaks.
func socketPair(t testing.TB, kind int) (a, b *net.UnixConn) {
	t.Helper()
	checkLeaks(t)
	fds, err := unix.Socketpair(unix.AF_UNIX, kind|unix.SOCK_CLOEXEC, 0)
	must(t, err)
	wrap := func(fd int) *net.UnixConn {
		file := os.NewFile(uintptr(fd), "socket")
		defer file.Close()
		conn, err := net.FileConn(file)
		must(t, err)
		t.Cleanup(func() { conn.Close() })
		return conn.(*net.UnixConn)
	}
	return wrap(fds[0]), wrap(fds[1])
}

// serve returns the far end of a served socket, and what Serve returns.
func serve(t testing.TB, table ...Handler) (*net.UnixConn, <-chan error) {
	t.Helper()
	near, far := socketPair(t, unix.SOCK_STREAM)
	return far, background(func() error { return Serve(t.Context(), near, table) })
}

func newClient(t testing.TB, conn io.ReadWriteCloser) *Client {
	t.Helper()
	c, err := NewClient(conn)
	must(t, err)
	t.Cleanup(func() { c.Close() })
	return c
}

// connect returns a client of a server that offers echo and table.
func connect(t testing.TB, table ...Handler) *Client {
	t.Helper()
	conn, _ := serve(t, append(table, echoing)...)
	return newClient(t, conn)
}

func wantWorking(t testing.TB, c *Client) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	if got, err := echo.Call(ctx, c, word{"still there"}); err != nil || got.Text != "still there" {
		t.Fatalf("the next call gave %q, %v", got.Text, err)
	}
}

// rawSession speaks the protocol's lower layers and leaves the frames to the test.
func rawSession(t testing.TB, conn io.ReadWriteCloser, side yamuxSide) *yamux.Session {
	t.Helper()
	session, err := newSession(conn, side)
	must(t, err)
	t.Cleanup(func() { session.Close() })
	return session.Session
}

func frame(kind frameKind, payload string) []byte {
	return sealFrame(kind, append(make([]byte, frameHeaderSize), payload...))
}
