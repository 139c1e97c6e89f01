package ipc

import (
	"fmt"
	"net"
	"os"

	"golang.org/x/sys/unix"
)

// SocketPair returns our end of a new pair of Unix sockets, and the end to
// give to a child. kind is SOCK_STREAM or SOCK_SEQPACKET.
func SocketPair(kind int) (ours *net.UnixConn, childs *os.File, err error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, kind|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, fmt.Errorf("socketpair: %w", err)
	}
	if ours, err = InheritedConn(uintptr(fds[0])); err != nil {
		unix.Close(fds[1])
		return nil, nil, err
	}
	return ours, os.NewFile(uintptr(fds[1]), "socket"), nil
}

// InheritedConn takes ownership of a Unix socket's descriptor.
func InheritedConn(fd uintptr) (*net.UnixConn, error) {
	return Adopt[*net.UnixConn](os.NewFile(fd, fmt.Sprint("descriptor ", fd)))
}

// Adopt takes ownership of file, and returns it as a connection if it is a
// socket of the wanted kind.
func Adopt[Conn net.Conn](file *os.File) (wanted Conn, err error) {
	defer file.Close()
	conn, err := net.FileConn(file)
	if err != nil {
		return wanted, err
	}
	wanted, ok := conn.(Conn)
	if !ok {
		conn.Close()
		return wanted, fmt.Errorf("%s is the wrong kind of socket", file.Name())
	}
	return wanted, nil
}
