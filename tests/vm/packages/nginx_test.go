//go:build vm

package packages

import (
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/umwelt-dev/umwelt/ipc"
	"github.com/umwelt-dev/umwelt/tests/harness"
)

// withNginx serves a site that includes the user's drop-ins, and lets who
// check and reload it, as docs/administration.md does. It returns the
// directory of the drop-ins.
func withNginx(t *testing.T, u *harness.User, who string) string {
	t.Helper()
	const site, dropIns = "/etc/nginx/conf.d/site.conf", "/srv/site/nginx"
	t.Cleanup(func() { harness.Root(t, "systemctl stop nginx; rm -r /srv/site "+site) })
	harness.Must(t, os.WriteFile(site, []byte("server { listen 127.0.0.1:8080; include "+dropIns+"/*.conf; }\n"), 0o644))
	harness.Root(t, "install -d -o "+u.Name+" "+dropIns+"; systemctl start nginx")
	appendTo(t, policyFile, fmt.Sprintf(`
		[actions.nginx-test]
		command = ["/usr/sbin/nginx", "-t"]
		users = [%q]
		[actions.nginx-reload]
		command = ["/usr/bin/systemctl", "reload", "nginx"]
		users = [%[1]q]`, who))
	return dropIns
}

func TestActionsCheckAndReloadNginx(t *testing.T) {
	withDEB(t)
	u := harness.NewUser(t)
	dropIn := withNginx(t, u, "root") + "/hello.conf"
	actions := call(t, ipc.ListActions, ipc.None{})
	run := func(name string) ipc.ActionResult {
		a := actions[slices.IndexFunc(actions, func(a ipc.Action) bool { return a.Name == name })]
		return call(t, ipc.RunAction, ipc.RunActionRequest{Name: a.Name, Digest: a.Digest})
	}
	served := func() bool { return u.Sh("curl -sS http://127.0.0.1:8080/hello") == "new page" }

	u.Write(dropIn, `location /hello { return 200 "new page"; }`)
	harness.Contains(t, run("nginx-test").Output, "test is successful")
	harness.Equal(t, served(), false)
	harness.Equal(t, run("nginx-reload").ExitCode, 0)
	harness.Eventually(t, "the new page is served", served)

	u.Write(dropIn, "locaton /hello { }")
	broken := run("nginx-test")
	harness.Equal(t, broken.ExitCode, 1)
	harness.Contains(t, broken.Output, `unknown directive "locaton" in `+dropIn)
	harness.Equal(t, run("nginx-reload").ExitCode, 1)
	harness.Equal(t, served(), true)
}
