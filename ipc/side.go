package ipc

import (
	"cmp"
	"context"
	"encoding/binary"
	"net"
	"os"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// A Ticket ties a descriptor to the call that asked for it.
type Ticket uint64

const ticketSize = 8

// SideChannel passes descriptors over a SOCK_SEQPACKET socket, beside a
// connection that carries the calls. Each packet is one ticket and one
// descriptor. Anything else, and any descriptor that no call is waiting for,
// is closed on arrival.
type SideChannel struct {
	conn *net.UnixConn
	done chan struct{}

	mu      sync.Mutex
	last    Ticket
	waiting map[Ticket]chan int
}

// NewSideChannel takes ownership of conn.
func NewSideChannel(conn *net.UnixConn) *SideChannel {
	s := &SideChannel{conn: conn, done: make(chan struct{}), waiting: map[Ticket]chan int{}}
	go s.read()
	return s
}

// Close ends the channel and fails those who wait on it.
func (s *SideChannel) Close() error { return s.conn.Close() }

// Send passes a copy of file's descriptor under the ticket that the peer gave.
func (s *SideChannel) Send(ticket Ticket, file syscall.Conn) error {
	raw, err := file.SyscallConn()
	if err != nil {
		return err
	}
	var sendErr error
	err = raw.Control(func(fd uintptr) {
		packet := binary.BigEndian.AppendUint64(nil, uint64(ticket))
		_, _, sendErr = s.conn.WriteMsgUnix(packet, unix.UnixRights(int(fd)), nil)
	})
	return cmp.Or(err, sendErr)
}

// Receive issues a ticket, has ask make the call that carries it, and returns
// the descriptor that the peer sent under it. The peer chose the descriptor:
// check what it is before using it.
func (s *SideChannel) Receive(ctx context.Context, ask func(Ticket) error) (*os.File, error) {
	arrival := make(chan int, 1)
	s.mu.Lock()
	s.last++
	ticket := s.last
	s.waiting[ticket] = arrival
	s.mu.Unlock()
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.waiting, ticket)
		if len(arrival) > 0 {
			unix.Close(<-arrival)
		}
	}()

	if err := ask(ticket); err != nil {
		return nil, err
	}
	select {
	case fd := <-arrival:
		return os.NewFile(uintptr(fd), "passed descriptor"), nil
	case <-s.done:
		return nil, ErrLost
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

func (s *SideChannel) read() {
	defer close(s.done)
	packet := make([]byte, ticketSize)
	control := make([]byte, unix.CmsgSpace(4))
	for {
		// The net package sets close-on-exec, and the kernel discards the
		// descriptors that do not fit in control.
		n, controlSize, flags, _, err := s.conn.ReadMsgUnix(packet, control)
		// An empty packet reads as the end of the channel, yet it can carry
		// descriptors.
		fds := rights(control[:controlSize])
		whole := n == ticketSize && len(fds) == 1 && flags&(unix.MSG_TRUNC|unix.MSG_CTRUNC) == 0
		if whole && s.hand(Ticket(binary.BigEndian.Uint64(packet)), fds[0]) {
			continue
		}
		for _, fd := range fds {
			unix.Close(fd)
		}
		if err != nil {
			return
		}
	}
}

func (s *SideChannel) hand(ticket Ticket, fd int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	arrival, ok := s.waiting[ticket]
	if ok {
		delete(s.waiting, ticket)
		arrival <- fd
	}
	return ok
}

func rights(control []byte) (fds []int) {
	messages, _ := unix.ParseSocketControlMessage(control)
	for _, m := range messages {
		some, _ := unix.ParseUnixRights(&m)
		fds = append(fds, some...)
	}
	return fds
}
