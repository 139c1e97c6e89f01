package gateway

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"unsafe"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// freeCalls are allowed with any arguments.
var freeCalls = []uint32{
	// Sockets that are already open.
	unix.SYS_READ, unix.SYS_WRITE, unix.SYS_WRITEV, unix.SYS_CLOSE, unix.SYS_ACCEPT4, unix.SYS_SHUTDOWN,
	unix.SYS_RECVFROM, unix.SYS_RECVMSG, unix.SYS_GETSOCKNAME, unix.SYS_GETPEERNAME, unix.SYS_GETSOCKOPT,
	// The Go runtime.
	unix.SYS_FUTEX, unix.SYS_EPOLL_PWAIT, unix.SYS_EPOLL_CTL, unix.SYS_NANOSLEEP, unix.SYS_SCHED_YIELD,
	unix.SYS_CLOCK_GETTIME, unix.SYS_GETRANDOM, unix.SYS_GETPID, unix.SYS_GETTID, unix.SYS_SCHED_GETAFFINITY,
	unix.SYS_MADVISE, unix.SYS_MUNMAP, unix.SYS_EXIT, unix.SYS_EXIT_GROUP, unix.SYS_RESTART_SYSCALL,
	unix.SYS_RT_SIGACTION, unix.SYS_RT_SIGPROCMASK, unix.SYS_RT_SIGRETURN, unix.SYS_SIGALTSTACK,
	// The C library's threads, in a build that links it.
	unix.SYS_BRK, unix.SYS_RSEQ, unix.SYS_SET_ROBUST_LIST, unix.SYS_CLOCK_NANOSLEEP,
}

// condition tests one word of the kernel's struct seccomp_data.
type condition struct {
	offset uint32
	test   bpf.JumpTest
	value  uint32
}

const (
	numberOffset = 0
	archOffset   = 4
	argsOffset   = 16
	x32Bit       = 0x40000000
)

func call(number uint32) condition { return condition{numberOffset, bpf.JumpEqual, number} }

// arg looks at the low half of an argument, which is all that the kernel reads
// of those tested here.
func arg(i uint32, test bpf.JumpTest, value uint32) condition {
	return condition{argsOffset + 8*i, test, value}
}

// limitedCalls are each allowed when all their conditions hold.
func limitedCalls() [][]condition {
	return [][]condition{
		{call(unix.SYS_CLONE), arg(0, bpf.JumpBitsSet, unix.CLONE_THREAD)},
		{call(unix.SYS_TGKILL), arg(0, bpf.JumpEqual, uint32(os.Getpid()))},
		{call(unix.SYS_MMAP), arg(2, bpf.JumpBitsNotSet, unix.PROT_EXEC)},
		{call(unix.SYS_MPROTECT), arg(2, bpf.JumpBitsNotSet, unix.PROT_EXEC)},
		// TCP Fast Open is a connect by another name, and a dialled socket
		// belongs to the host's network.
		{call(unix.SYS_SENDTO), arg(3, bpf.JumpBitsNotSet, unix.MSG_FASTOPEN)},
		{call(unix.SYS_SETSOCKOPT), arg(1, bpf.JumpEqual, unix.IPPROTO_TCP), arg(2, bpf.JumpEqual, unix.TCP_NODELAY)},
		{call(unix.SYS_SETSOCKOPT), arg(1, bpf.JumpEqual, unix.SOL_SOCKET), arg(2, bpf.JumpEqual, unix.SO_LINGER)},
		// Not F_SETOWN, which would aim signals at another process.
		{call(unix.SYS_FCNTL), arg(1, bpf.JumpEqual, unix.F_GETFL)},
		{call(unix.SYS_FCNTL), arg(1, bpf.JumpEqual, unix.F_SETFL)},
		{call(unix.SYS_FCNTL), arg(1, bpf.JumpEqual, unix.F_DUPFD_CLOEXEC)},
	}
}

// filter returns a program that fails whatever is not listed, and kills the
// process for a call of another architecture, whose numbers mean other things.
func filter(arch uint32) []bpf.Instruction {
	program := slices.Concat(
		when(unix.SECCOMP_RET_KILL_PROCESS, condition{archOffset, bpf.JumpNotEqual, arch}),
		when(unix.SECCOMP_RET_KILL_PROCESS, condition{numberOffset, bpf.JumpBitsSet, x32Bit}),
	)
	for _, number := range freeCalls {
		program = append(program, when(unix.SECCOMP_RET_ALLOW, call(number))...)
	}
	for _, conditions := range limitedCalls() {
		program = append(program, when(unix.SECCOMP_RET_ALLOW, conditions...)...)
	}
	// A filter cannot read clone3's flags. ENOSYS makes its callers use clone.
	return slices.Concat(program,
		when(unix.SECCOMP_RET_ERRNO|uint32(unix.ENOSYS), call(unix.SYS_CLONE3)),
		when(unix.SECCOMP_RET_ERRNO|uint32(unix.EPERM)))
}

// when returns action if all the conditions hold, and otherwise falls through.
func when(action uint32, conditions ...condition) (block []bpf.Instruction) {
	for i, c := range conditions {
		rest := 2*(len(conditions)-i) - 1
		block = append(block, bpf.LoadAbsolute{Off: c.offset, Size: 4}, bpf.JumpIf{Cond: c.test, Val: c.value, SkipFalse: uint8(rest)})
	}
	return append(block, bpf.RetConstant{Val: action})
}

var auditArch = map[string]uint32{"amd64": unix.AUDIT_ARCH_X86_64, "arm64": unix.AUDIT_ARCH_AARCH64}

// restrictCalls puts the filter on every thread. The calling thread must be
// locked and have no-new-privileges, which the others then get too.
func restrictCalls() error {
	arch, ok := auditArch[runtime.GOARCH]
	if !ok {
		return fmt.Errorf("there is none for %s", runtime.GOARCH)
	}
	raw, err := bpf.Assemble(filter(arch))
	if err != nil {
		return err
	}
	// Both types are the kernel's struct sock_filter.
	program := unix.SockFprog{Len: uint16(len(raw)), Filter: (*unix.SockFilter)(unsafe.Pointer(&raw[0]))}
	thread, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_TSYNC, uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		return errno
	} else if thread != 0 {
		return fmt.Errorf("thread %d did not take it", thread)
	}
	return nil
}
