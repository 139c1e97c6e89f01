package ipc

import (
	"cmp"
	"fmt"
	"net"
	"os"

	"golang.org/x/sys/unix"
)

// Peer is the kernel's word on who is at the other end of a Unix socket.
type Peer struct{ PID, UID, GID int }

// PeerOf reads SO_PEERCRED.
func PeerOf(conn *net.UnixConn) (Peer, error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return Peer{}, err
	}
	var cred *unix.Ucred
	var credErr error
	err = raw.Control(func(fd uintptr) {
		cred, credErr = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED)
	})
	if err := cmp.Or(err, credErr); err != nil {
		return Peer{}, fmt.Errorf("reading the peer's credentials: %w", err)
	}
	return Peer{PID: int(cred.Pid), UID: int(cred.Uid), GID: int(cred.Gid)}, nil
}

// SameUser returns the peer if it runs as this process's user.
func SameUser(conn *net.UnixConn) (Peer, error) {
	peer, err := PeerOf(conn)
	if err == nil && peer.UID != os.Getuid() {
		err = fmt.Errorf("the other end of the socket belongs to uid %d, not to uid %d", peer.UID, os.Getuid())
	}
	return peer, err
}
