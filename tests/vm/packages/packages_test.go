//go:build vm

package packages

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/umwelt-dev/umwelt/ipc"
	"github.com/umwelt-dev/umwelt/tests/harness"
)

func TestUpgradeKeepsThePolicyAndRemovalKeepsTheLogs(t *testing.T) {
	for _, format := range []struct{ name, install, remove, requires string }{
		{"deb", installDEB, "dpkg --remove umwelt", "dpkg-query -W -f '${Depends}' umwelt"},
		// rpm's own database knows nothing of this Debian's packages.
		{"rpm", "rpm --upgrade --nodeps /mnt/packages/%s/*.rpm", "rpm --erase umwelt", "rpm -q --requires umwelt"},
	} {
		t.Run(format.name, func(t *testing.T) {
			root := func(script string) string { t.Helper(); return harness.Root(t, script) }
			t.Cleanup(func() { root(forget) })

			harness.Contains(t, root(fmt.Sprintf(format.install, "old")), "sudo umwelt setup")
			harness.Contains(t, root(format.requires), "podman", "uidmap")
			harness.Contains(t, root("umwelt-hostactd --check"), "actions defined: 0")
			harness.Equal(t, len(call(t, ipc.ListActions, ipc.None{})), 0)
			harness.Equal(t, root("systemctl is-enabled umwelt-hostactd.socket"), "enabled\n")
			root(`cd /usr/share; ls bash-completion/completions/umwelt zsh/*/_umwelt fish/*/umwelt.fish man/man1/umwelt-setup.1.gz
				for program in /usr/bin/umwelt*; do ls man/man?/"${program##*/}".?.gz; done`)

			appendTo(t, harness.Floor, "allow_egress = false\n")
			appendTo(t, policyFile, "[actions.alder-reload]\ncommand = ['/usr/bin/echo', 'reloaded']\nusers = ['root']\n")
			root("chown :adm " + policyFile + "; chmod 640 " + policyFile)
			const settings = "cd /etc/umwelt; stat -c '%n %U:%G %a' *; cat *"
			before := root(settings)
			harness.Equal(t, runOnlyAction(t).Output, "reloaded\n")

			root(fmt.Sprintf(format.install, "new"))
			harness.Contains(t, root("cat /usr/share/umwelt/host-actions.toml"), "New in 1.1")
			harness.Equal(t, root(settings), before)
			harness.Eventually(t, "the new daemon runs", func() bool {
				return strings.Contains(root("/proc/$(systemctl show -P MainPID umwelt-hostactd)/exe --version || true"), "1.1.0")
			})
			harness.Equal(t, runOnlyAction(t).Output, "reloaded\n")

			root(format.remove)
			harness.Equal(t, root("systemctl is-active umwelt-hostactd.{socket,service} || true"), "inactive\ninactive\n")
			root("! pgrep -x umwelt-hostactd && ! test -e " + ipc.HostactSocket + " && ! ls /usr/bin/umwelt*")
			harness.Equal(t, root(settings), before)

			root(fmt.Sprintf(format.install, "new"))
			harness.Equal(t, runOnlyAction(t).Output, "reloaded\n")
			root(format.remove + "; dpkg --purge umwelt")
			harness.Equal(t, root("find /etc/systemd -name '*umwelt*'"), "")
			harness.Equal(t, root(`grep -c '"end"' /var/log/umwelt/actions.jsonl`), "3\n")
		})
	}
}

func TestActionUnderThePackagedUnitSeesTheHostAsRootDoes(t *testing.T) {
	withDEB(t)
	u := harness.NewUser(t)
	u.Write("site", "from home\n")
	const script = "/usr/local/sbin/alder-deploy"
	harness.Must(t, os.WriteFile(script, []byte(`#!/bin/sh -e
		mkdir /etc/alder; cp `+u.Path("site")+` /etc/alder/site.conf; cp /etc/alder/site.conf /tmp/alder
		setsid sleep 86400 >/dev/null 2>&1 &
		echo $!`), 0o755))
	t.Cleanup(func() { harness.Root(t, "rm -rf /etc/alder /tmp/alder "+script) })
	appendTo(t, policyFile, "[actions.deploy]\ncommand = ['"+script+"']\nusers = ['root']\n")

	result := runOnlyAction(t)
	harness.Equal(t, result.ExitCode, 0)
	harness.Equal(t, harness.Root(t, "cat /etc/alder/site.conf /tmp/alder"), "from home\nfrom home\n")

	// What it left running outlives the daemon.
	harness.Root(t, "systemctl restart umwelt-hostactd; kill "+result.Output)
}
