package ipc

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/hashicorp/yamux"
)

// greeting opens a connection in both directions. Its length is fixed, so
// that reading it consumes nothing of what follows.
const greeting = "umwelt %04d\n"

// greet exchanges versions, and closes conn if the peer stays silent.
func greet(conn io.ReadWriteCloser) error {
	timer := time.AfterFunc(greetingTimeout, func() { conn.Close() })
	defer timer.Stop()

	ours := fmt.Appendf(nil, greeting, Version)
	if _, err := conn.Write(ours); err != nil {
		return fmt.Errorf("%w: %w", ErrNotStarted, err)
	}
	theirs := make([]byte, len(ours))
	if _, err := io.ReadFull(conn, theirs); err != nil {
		return fmt.Errorf("%w: no greeting: %w", ErrNotStarted, err)
	}
	var peer int
	if _, err := fmt.Sscanf(string(theirs), greeting, &peer); err != nil {
		return fmt.Errorf("the other side is not umwelt: it began with %q", theirs)
	}
	if peer != Version {
		return &VersionError{Peer: peer}
	}
	return nil
}

type yamuxSide func(io.ReadWriteCloser, *yamux.Config) (*yamux.Session, error)

// session is the multiplexer of one connection.
type session struct {
	*yamux.Session
	wire *wire
}

// newSession takes ownership of conn.
func newSession(conn io.ReadWriteCloser, side yamuxSide) (*session, error) {
	if err := greet(conn); err != nil {
		conn.Close()
		return nil, err
	}
	config := yamux.DefaultConfig()
	config.AcceptBacklog = MaxCalls
	config.EnableKeepAlive = false
	config.ConnectionWriteTimeout = math.MaxInt64 // see wire
	config.StreamCloseTimeout = writeTimeout
	config.StreamOpenTimeout = 0
	config.LogOutput = io.Discard
	w := &wire{ReadWriteCloser: conn}
	mux, err := side(w, config)
	return &session{mux, w}, err
}

// use marks a stream as one that may be waited on, until done is called. While
// yamux closes a session, whoever waits on a stream spins, and a hundred of
// them starve the closing for minutes. A deadline gets them out at once.
func (s *session) use(stream *yamux.Stream) (done func()) {
	s.wire.inUse.Store(stream, func() { _ = stream.SetDeadline(time.Now()) })
	return func() { s.wire.inUse.Delete(stream) }
}

// The yamux header: version, type, flags (2), stream (4), length (4).
const (
	yamuxHeaderSize = 12
	yamuxData       = 0
	yamuxPing       = 2
)

// bodySize returns how many bytes follow a yamux header.
func bodySize(header []byte) int {
	if header[1] != yamuxData {
		return 0
	}
	return int(binary.BigEndian.Uint32(header[8:]))
}

// wire sits below yamux to mend three of its habits. It starts a goroutine for
// every ping received, without bound, so pings are refused. It writes a header
// and its body separately, waking the peer twice, so they are joined. And when
// a write times out it carries on, leaving part of a message on the stream, so
// the time-out is kept here, where it ends the connection.
type wire struct {
	io.ReadWriteCloser

	header  []byte // the part of an incoming header seen so far
	skip    int    // bytes left of the incoming body
	pending []byte // an outgoing frame that still lacks its body

	// writes counts those of which anything may have left.
	writes atomic.Int64

	inUse sync.Map // from each stream in use to the func that interrupts it
}

// Close is the first thing that yamux calls as it closes, whatever the cause.
func (w *wire) Close() error {
	for _, interrupt := range w.inUse.Range {
		interrupt.(func())()
	}
	return w.ReadWriteCloser.Close()
}

func (w *wire) Read(p []byte) (int, error) {
	n, err := w.ReadWriteCloser.Read(p)
	for rest := p[:n]; len(rest) > 0; {
		if w.skip > 0 {
			take := min(w.skip, len(rest))
			w.skip, rest = w.skip-take, rest[take:]
			continue
		}
		take := min(yamuxHeaderSize-len(w.header), len(rest))
		w.header, rest = append(w.header, rest[:take]...), rest[take:]
		if len(w.header) < yamuxHeaderSize {
			break
		}
		if w.header[1] == yamuxPing {
			return 0, errors.New("pings are not part of the protocol")
		}
		w.skip, w.header = bodySize(w.header), w.header[:0]
	}
	return n, err
}

func (w *wire) Write(p []byte) (int, error) {
	w.pending = append(w.pending, p...)
	if len(w.pending) < yamuxHeaderSize || len(w.pending) < yamuxHeaderSize+bodySize(w.pending) {
		return len(p), nil
	}
	timer := time.AfterFunc(writeTimeout, func() { w.Close() })
	n, err := w.ReadWriteCloser.Write(w.pending)
	timer.Stop()
	if n > 0 || !errors.Is(err, syscall.EPIPE) && !errors.Is(err, net.ErrClosed) {
		w.writes.Add(1)
	}
	w.pending = w.pending[:0]
	if err != nil {
		return 0, err
	}
	return len(p), nil
}
