package ipc

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// sideChannel returns a channel and the bare socket at its other end.
func sideChannel(t *testing.T) (*SideChannel, *net.UnixConn) {
	t.Helper()
	near, far := socketPair(t, unix.SOCK_SEQPACKET)
	return NewSideChannel(near), far
}

func packet(ticket Ticket) []byte { return binary.BigEndian.AppendUint64(nil, uint64(ticket)) }

// pass sends copies of a new pipe's writing end and returns its reading end,
// which sees end of file once the receiver has closed them all.
func pass(t *testing.T, conn *net.UnixConn, packet []byte, copies int) *os.File {
	t.Helper()
	r, w, err := os.Pipe()
	must(t, err)
	defer w.Close()
	t.Cleanup(func() { r.Close() })
	var control []byte
	if copies > 0 {
		control = unix.UnixRights(slices.Repeat([]int{int(w.Fd())}, copies)...)
	}
	// WriteMsgUnix would pad an empty packet.
	raw, err := conn.SyscallConn()
	must(t, err)
	message := unix.Msghdr{}
	if len(packet) > 0 {
		message.Iov = &unix.Iovec{Base: &packet[0], Len: uint64(len(packet))}
		message.SetIovlen(1)
	}
	if len(control) > 0 {
		message.Control = &control[0]
		message.SetControllen(len(control))
	}
	var errno unix.Errno
	must(t, raw.Control(func(fd uintptr) {
		_, _, errno = unix.Syscall(unix.SYS_SENDMSG, fd, uintptr(unsafe.Pointer(&message)), 0)
	}))
	if errno != 0 {
		t.Fatal(errno)
	}
	return r
}

// drain returns what was written to a pipe before its last writer closed it.
func drain(t *testing.T, r *os.File) string {
	t.Helper()
	must(t, r.SetReadDeadline(time.Now().Add(patience)))
	data, err := io.ReadAll(r)
	if err != nil {
		t.Fatalf("the descriptor is still open: %v", err)
	}
	return string(data)
}

func TestEachCallerReceivesItsOwnDescriptor(t *testing.T) {
	receiver, far := sideChannel(t)
	sender := NewSideChannel(far)
	var callers sync.WaitGroup
	for i := range 50 {
		r, w, err := os.Pipe()
		must(t, err)
		_, err = w.WriteString(strconv.Itoa(i))
		must(t, errors.Join(err, w.Close()))
		callers.Go(func() {
			defer r.Close()
			file, err := receiver.Receive(t.Context(), func(ticket Ticket) error { return sender.Send(ticket, r) })
			if err != nil {
				t.Error(err)
				return
			}
			defer file.Close()
			if got, err := io.ReadAll(file); err != nil || string(got) != strconv.Itoa(i) {
				t.Errorf("caller %d read %q, %v", i, got, err)
			}
			if flags, err := unix.FcntlInt(file.Fd(), unix.F_GETFD, 0); err != nil || flags&unix.FD_CLOEXEC == 0 {
				t.Errorf("a child would inherit the descriptor: flags %d, %v", flags, err)
			}
		})
	}
	callers.Wait()
}

func TestSurplusDescriptorsAreClosedAndTheRightOneStillArrives(t *testing.T) {
	for name, tc := range map[string]struct {
		packet func(Ticket) []byte
		copies int
	}{
		"no descriptor":    {packet, 0},
		"two descriptors":  {packet, 2},
		"many descriptors": {packet, 200},
		"unknown ticket":   {func(t Ticket) []byte { return packet(t + 1) }, 1},
		"short packet":     {func(t Ticket) []byte { return packet(t)[1:] }, 1},
		"long packet":      {func(t Ticket) []byte { return append(packet(t), 0) }, 1},
	} {
		t.Run(name, func(t *testing.T) {
			side, far := sideChannel(t)
			var right *os.File
			file, err := side.Receive(t.Context(), func(ticket Ticket) error {
				drain(t, pass(t, far, tc.packet(ticket), tc.copies))
				right = pass(t, far, packet(ticket), 1)
				drain(t, pass(t, far, packet(ticket), 1)) // a ticket is good once
				return nil
			})
			must(t, err)
			_, err = file.WriteString("mine")
			must(t, errors.Join(err, file.Close()))
			if got := drain(t, right); got != "mine" {
				t.Fatalf("the right pipe carried %q", got)
			}
		})
	}
}

func TestADescriptorInAnEmptyPacketIsClosed(t *testing.T) {
	_, far := sideChannel(t)
	drain(t, pass(t, far, nil, 1))
}

func TestADescriptorForAFailedCallIsClosed(t *testing.T) {
	side, far := sideChannel(t)
	var early *os.File
	_, err := side.Receive(t.Context(), func(ticket Ticket) error {
		early = pass(t, far, packet(ticket), 1)
		drain(t, pass(t, far, packet(0), 1)) // by now the first has arrived
		return unix.ECONNREFUSED
	})
	wantError(t, err, unix.ECONNREFUSED)
	drain(t, early)
}

func TestADescriptorForACancelledCallIsClosed(t *testing.T) {
	side, far := sideChannel(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var stale Ticket
	_, err := side.Receive(ctx, func(ticket Ticket) error {
		stale = ticket
		cancel()
		return nil
	})
	wantError(t, err, context.Canceled)
	drain(t, pass(t, far, packet(stale), 1))
}

func TestClosingEitherEndFailsThoseWhoWait(t *testing.T) {
	side, far := sideChannel(t)
	_, err := side.Receive(t.Context(), func(Ticket) error { return far.Close() })
	wantError(t, err, ErrLost)

	side, _ = sideChannel(t)
	_, err = side.Receive(t.Context(), func(Ticket) error { return side.Close() })
	wantError(t, err, ErrLost)
}
