//go:build vm

package packages

import (
	"fmt"
	"strings"
	"testing"

	"github.com/umwelt-dev/umwelt/tests/harness"
)

// The server is a second user, behind the system's own sshd. The agent is a
// plain MCP client: tests/remote has this conversation with real OpenCode.
func TestAnAgentWorksHereAndThenDeploysOnARemoteHost(t *testing.T) {
	t.Cleanup(func() { harness.Root(t, "rm -f /srv/sum.sh; "+forget) })
	harness.Root(t, fmt.Sprintf(installDEB, "old"))
	u, server := harness.NewProject(t).Linger(), harness.NewProject(t)
	appendTo(t, policyFile, fmt.Sprintf(`
		[actions.deploy]
		description = "Publish the script"
		command = ["/usr/bin/install", %q, "/srv/sum.sh"]
		users = [%q]
	`, server.Path("sum.sh"), server.Name))
	u.Sh(`mkdir -m 700 ~/.ssh; cd ~/.ssh; ssh-keygen -q -t ed25519 -N '' -f id_ed25519
		echo "127.0.0.1 $(cat /etc/ssh/ssh_host_ed25519_key.pub)" >known_hosts`)
	server.Write("~/.ssh/authorized_keys", u.Read("~/.ssh/id_ed25519.pub"))
	u.Umwelt("remote", "add", "build", server.Name+"@127.0.0.1", "--workspace", server.Dir).OK()
	harness.Contains(t, server.Read("~/.ssh/authorized_keys"), `restrict,command="/usr/bin/umwelt-relay --workspace `+server.Dir+`" ssh-ed25519 `)
	logins := func() int {
		return strings.Count(harness.Root(t, "journalctl --sync; journalctl -o cat"), "Accepted publickey for "+server.Name+" ")
	}
	before := logins()

	agent, person := u.AgentAndPerson()
	for _, side := range []struct {
		host string
		*harness.User
	}{{"", u}, {"build", server}} {
		side.Write("sum.sh", "echo $(($1 - $2))\n")
		test := harness.Args{"host": side.host, "command": `test "$(sh sum.sh 2 3)" = 5 && grep -q '^[0-9]' /sys/fs/cgroup/pids.max && pwd`}
		agent.Call("exec", test).Fails()
		agent.Call("edit", harness.Args{"host": side.host, "path": "sum.sh", "old": " - ", "new": " + "}).OK()
		agent.Call("exec", test).OK(side.Dir)
	}

	deploy := func(host string) harness.Result {
		return agent.Call("host_action", harness.Args{"host": host, "name": "deploy", "reason": "The test passes."})
	}
	deploy("").Refused("deploy") // it is for the server's user alone
	person.Says("deny")
	deploy("build").Refused("denied")
	harness.Equal(t, u.Exists("/srv/sum.sh"), false)
	person.Says("allow")
	deploy("build").OK("exit code 0")
	harness.Contains(t, person.LastQuestion(), `on the remote host "build"`, "Publish the script", "/usr/bin/install")
	harness.Equal(t, u.Read("/srv/sum.sh"), "echo $(($1 + $2))\n")
	harness.Contains(t, u.Umwelt("log").OK(), `on build: run the host action "deploy" [agent] (exit code 0)`)
	harness.Equal(t, logins(), before+1)

	agent.Session.Close()
	u.WaitForNoRun()
	harness.Eventually(t, "the server's run has ended", func() bool {
		return len(server.Programs("umwelt-sandboxd"))+len(server.Programs("umwelt-init")) == 0
	})
}
