//go:build vm

package packages

import (
	"fmt"
	"testing"

	"github.com/umwelt-dev/umwelt/tests/harness"
)

// withoutDelegation switches it off for every user, both ways that systemd has.
func withoutDelegation(t *testing.T) {
	t.Helper()
	const file = "/etc/systemd/system/user@.service.d/site.conf"
	harness.Root(t, `printf '[Service]\nDelegate=\nDisableControllers=cpu io\n' | install -D -m 644 /dev/stdin `+file+"; systemctl daemon-reload")
	t.Cleanup(func() { harness.Root(t, "rm "+file+"; systemctl daemon-reload") })
}

func TestSetupMendsAHostAndIsSafeToRepeat(t *testing.T) {
	withDEB(t)
	withoutDelegation(t)
	u := sudoer(harness.NewUser(t)).Linger()
	manager := fmt.Sprintf("user@%d.service", u.UID)
	harness.Root(t, "sed -i /^"+u.Name+":/d /etc/subuid /etc/subgid; systemctl disable --now umwelt-hostactd.socket")
	caps := []string{
		"systemd-run", "--user", "--scope", "--quiet", "-pCPUQuota=50%", "-pMemoryMax=64M", "-pTasksMax=20",
		"sh", "-c", `cd /sys/fs/cgroup$(cut -d: -f3 /proc/self/cgroup) && cat cpu.max memory.max pids.max`,
	}
	u.Run(caps...).Fails("cpu.max")

	harness.Contains(t, u.Sh("sudo umwelt setup"),
		"changed  resource caps", "changed  subordinate ids", "changed  nftables", "changed  host actions", "new login", manager)
	again := u.Sh("sudo umwelt setup")
	harness.Lacks(t, again, "changed")
	harness.Contains(t, again, "new login")

	harness.Root(t, "systemctl restart "+manager)
	harness.Lacks(t, u.Sh("sudo umwelt setup"), "changed", "to do", "skipped")
	harness.Equal(t, u.Run(caps...).OK(), "50000 100000\n67108864\n20\n")
	harness.Equal(t, harness.Root(t, "systemctl show -P DisableControllers "+manager), "io\n")
	harness.Contains(t, u.Sh("podman unshare cat /proc/self/uid_map"), "65536")
	harness.Root(t, "test -d /sys/module/nft_redir; systemctl restart systemd-modules-load; systemctl is-active umwelt-hostactd.socket")
	harness.Lacks(t, harness.Root(t, "grep -v '^#' "+harness.Floor), "require_resource_caps")
}
