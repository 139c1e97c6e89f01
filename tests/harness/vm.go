package harness

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// MainVM is [Main] for tests that need systemd or cgroup v2. They run as root
// in the VM of scripts/vm.sh, which has no floor, so resource caps are required.
func MainVM(m *testing.M, tools ...Tool) {
	if os.Args[0] == self {
		os.Exit(m.Run())
	}
	script := []string{`cd "$(dirname "$(go env GOMOD)")"
		payload=$(mktemp -d) && trap 'rm -rf "$payload"' EXIT
		CGO_ENABLED=0 go build -trimpath -o "$payload/bin/" ./cmd/...
		cp "/proc/$PPID/exe" "$payload/self" && chmod -R a+rX "$payload"
		scripts/vm.sh umwelt="$payload"`}
	for _, tool := range tools {
		script = append(script, fmt.Sprintf(`%s="$(%s)"`, tool.name, tool.locate))
	}
	args := slices.DeleteFunc(os.Args[1:], func(arg string) bool { return strings.HasPrefix(arg, "-test.testlogfile=") })
	vm := exec.Command("sh", append([]string{"-ec", strings.Join(script, " ") + ` -- "$@"`, "sh", self}, args...)...)
	vm.Stdout, vm.Stderr = os.Stdout, os.Stderr
	if err := vm.Run(); err != nil {
		fmt.Fprintln(os.Stderr, "in the VM:", err)
		os.Exit(1)
	}
	os.Exit(0)
}

// Root runs a script as root, which must succeed, and returns its output. It
// also works in a test's clean-up.
func Root(t testing.TB, script string) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.Command("bash", "-ec", script)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v:\n%s%s", script, err, out, &stderr)
	}
	return string(out)
}

// Linger starts the user's systemd manager, which only the VM has, and returns
// the user with the variables that a login would have set.
func (u *User) Linger() *User {
	u.T.Helper()
	Root(u.T, fmt.Sprintf("loginctl enable-linger %d; systemctl start user@%[1]d.service", u.UID))
	return u.With("DBUS_SESSION_BUS_ADDRESS=unix:path=" + u.RuntimeDir() + "/bus")
}
