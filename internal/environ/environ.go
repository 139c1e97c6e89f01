// Package environ decides what a command in the sandbox finds around it: its
// variables, and the little that is carried in of the user's own set-up.
package environ

import (
	"maps"
	"os"
	"path/filepath"
	"strings"

	"github.com/umwelt-dev/umwelt/internal/host"
	"github.com/umwelt-dev/umwelt/internal/project"
	"github.com/umwelt-dev/umwelt/internal/spawn"
	"github.com/umwelt-dev/umwelt/ipc"
)

const systemPath = "/usr/local/bin:/usr/bin:/bin"

// Setup returns what init is to prepare. Of the host's variables only PATH and
// TZ enter. imageEnv is nil for the default root, and trust holds the
// variables that name the run's CA.
func Setup(p project.Project, c project.Config, git Git, imageEnv []string, trust map[string]string) ipc.SetupRequest {
	local := filepath.Join(p.Home, ".local")
	env := map[string]string{"LANG": "C.UTF-8", "PATH": systemPath, "NPM_CONFIG_PREFIX": local}
	if zone := os.Getenv("TZ"); zone != "" {
		env["TZ"] = zone
	}
	if c.Sandbox.Image == "" {
		env["SHELL"] = "/bin/bash"
		env["PATH"] = joinPath(os.Getenv("PATH"), systemPath)
	}
	for _, entry := range imageEnv {
		if name, value, _ := strings.Cut(entry, "="); spawn.CheckVariable(name, value) == nil {
			env[name] = value
		}
	}
	env["PATH"] = joinPath(env["PATH"], filepath.Join(local, "bin"))
	env["HOME"], env["USER"], env["LOGNAME"] = p.Home, host.UserName(), host.UserName()
	maps.Copy(env, trust)

	return ipc.SetupRequest{Workspace: p.Workspace, Env: env, UserEnv: c.Sandbox.Env, Files: []ipc.SetupFile{
		{Path: filepath.Join(p.RealHome, ".gitconfig"), Content: git.config()},
		{Path: filepath.Join(p.RealHome, ".bashrc"), Content: `PS1='(umwelt) \w \$ '` + "\n"},
	}}
}

// joinPath joins search paths, without repeats or empty entries.
func joinPath(paths ...string) string {
	seen := map[string]bool{"": true}
	var dirs []string
	for _, dir := range filepath.SplitList(strings.Join(paths, ":")) {
		if !seen[dir] {
			seen[dir], dirs = true, append(dirs, dir)
		}
	}
	return strings.Join(dirs, ":")
}
