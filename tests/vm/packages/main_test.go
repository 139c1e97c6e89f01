//go:build vm

// Package packages tests the DEB and the RPM as an administrator meets them. It
// has a VM to itself, which holds no umwelt but the one that a test installs.
package packages

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/umwelt-dev/umwelt/ipc"
	"github.com/umwelt-dev/umwelt/tests/harness"
)

const self = "/mnt/packages/self"

// launch builds two releases whose examples differ, and starts the VM.
const launch = `cd "$(dirname "$(go env GOMOD)")"
	work=$(mktemp -d) && trap 'rm -rf "$work"' EXIT
	VERSION=1.0.0 DIST=$work/payload/old packaging/build.sh amd64
	cp -r packaging "$work/next"
	for example in "$work"/next/examples/*; do echo '# New in 1.1.' >>"$example"; done
	VERSION=1.1.0 DIST=$work/payload/new "$work/next/build.sh" amd64
	cp "/proc/$PPID/exe" "$work/payload/self" && chmod -R a+rX "$work/payload"
	scripts/vm.sh packages="$work/payload" -- "$@"`

func TestMain(m *testing.M) {
	if os.Args[0] == self {
		os.Exit(m.Run())
	}
	args := slices.DeleteFunc(os.Args[1:], func(arg string) bool { return strings.HasPrefix(arg, "-test.testlogfile=") })
	vm := exec.Command("sh", append([]string{"-ec", launch, "sh", self}, args...)...)
	vm.Stdout, vm.Stderr = os.Stdout, os.Stderr
	if err := vm.Run(); err != nil {
		fmt.Fprintln(os.Stderr, "in the VM:", err)
		os.Exit(1)
	}
}

const (
	policyFile = "/etc/umwelt/host-actions.toml"
	installDEB = "DEBIAN_FRONTEND=noninteractive dpkg --install /mnt/packages/%s/*.deb"
	// forget undoes whatever a package or a test has left.
	forget = "dpkg --purge umwelt; rm -rf /etc/umwelt /var/log/umwelt"
)

// withDEB installs the package for the length of a test.
func withDEB(t *testing.T) {
	t.Helper()
	t.Cleanup(func() { harness.Root(t, forget) })
	harness.Root(t, fmt.Sprintf(installDEB, "old"))
}

// sudoer lets the user run the packaged umwelt as root.
func sudoer(u *harness.User) *harness.User {
	u.T.Helper()
	harness.Root(u.T, fmt.Sprintf("echo '%s ALL=NOPASSWD: /usr/bin/umwelt' | install -m 440 /dev/stdin /etc/sudoers.d/%[1]s", u.Name))
	return u
}

func appendTo(t *testing.T, path, text string) {
	t.Helper()
	before, err := os.ReadFile(path)
	harness.Must(t, err)
	harness.Must(t, os.WriteFile(path, append(before, text...), 0))
}

// call asks the packaged daemon, as root.
func call[Request, Reply any](t *testing.T, op ipc.Op[Request, Reply], req Request) Reply {
	t.Helper()
	conn, err := net.Dial("unix", ipc.HostactSocket)
	harness.Must(t, err)
	client, err := ipc.NewClient(conn)
	harness.Must(t, err)
	defer client.Close()
	reply, err := op.Call(t.Context(), client, req)
	harness.Must(t, err)
	return reply
}

// runOnlyAction runs the one action that root is allowed.
func runOnlyAction(t *testing.T) ipc.ActionResult {
	t.Helper()
	actions := call(t, ipc.ListActions, ipc.None{})
	harness.Equal(t, len(actions), 1)
	return call(t, ipc.RunAction, ipc.RunActionRequest{Name: actions[0].Name, Digest: actions[0].Digest})
}
