package project

import (
	"os"
	"path/filepath"

	"github.com/umwelt-dev/umwelt/policy"
)

// programs are umwelt's own, which lie side by side.
var programs = []string{"umwelt", "umwelt-agentd", "umwelt-sandboxd", "umwelt-init", "umwelt-gatewayd", "umwelt-hostactd", "umwelt-relay"}

// paths gathers what policy needs to know about this host's paths.
func (p Project) paths(floor policy.Floor, user policy.User, caches []policy.Path) policy.Paths {
	paths := policy.Paths{
		Home:     p.RealHome,
		Reserved: p.reserved(user),
		Roots:    p.ResolveAll(user.GrantRoots),
		Ceiling:  p.ResolveAll(floor.GrantRoots),
	}
	for _, cache := range caches {
		// Not resolved: inside, the home directory has none of the host's links.
		paths.Caches = append(paths.Caches, cache.Expand(p.RealHome))
	}
	if self, err := os.Executable(); err == nil {
		for _, name := range programs {
			paths.Programs = append(paths.Programs, Resolve(filepath.Join(filepath.Dir(self), name)))
		}
	}
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		if filepath.IsAbs(dir) {
			paths.SearchPath = append(paths.SearchPath, Resolve(dir))
		}
	}
	return paths
}

// ResolveAll expands and resolves configured paths. Nil stays nil.
func (d Dirs) ResolveAll(paths []policy.Path) []string {
	if paths == nil {
		return nil
	}
	resolved := make([]string, len(paths))
	for i, path := range paths {
		resolved[i] = Resolve(path.Expand(d.Home))
	}
	return resolved
}

// reserved lists what no sandbox may see. Each path counts both where its name
// lies and where that leads.
func (p Project) reserved(user policy.User) []policy.Reserved {
	var list []policy.Reserved
	add := func(what string, paths ...string) {
		for _, path := range paths {
			if filepath.IsAbs(path) {
				list = append(list,
					policy.Reserved{Path: Resolve(path), What: what},
					policy.Reserved{Path: filepath.Join(Resolve(filepath.Dir(path)), filepath.Base(path)), What: what})
			}
		}
	}
	// A dotfiles repository often holds the real files, linked into place.
	addWithLinks := func(what, dir string) {
		add(what, dir)
		entries, _ := os.ReadDir(dir)
		for _, entry := range entries {
			if entry.Type() == os.ModeSymlink {
				add(what, filepath.Join(dir, entry.Name()))
			}
		}
	}
	config, data := p.ConfigHome(), p.xdg("DATA", ".local/share")
	runtime, _ := p.Runtime()

	add("the kernel's and the system's own files", "/proc", "/sys", "/dev", "/run", runtime)
	add("umwelt's own files", filepath.Dir(policy.FloorFile), p.State, p.Cache)
	addWithLinks("umwelt's own files", p.Config)
	addWithLinks("ssh's keys or settings", filepath.Join(p.Home, ".ssh"))
	add("GnuPG's keys", filepath.Join(p.Home, ".gnupg"))
	addWithLinks("OpenCode's own files", filepath.Join(config, "opencode"))
	add("OpenCode's own files", filepath.Join(data, "opencode"), filepath.Join(p.Home, ".opencode"),
		filepath.Join(filepath.Dir(p.State), "opencode"), filepath.Join(filepath.Dir(p.Cache), "opencode"),
		os.Getenv("OPENCODE_CONFIG"), os.Getenv("OPENCODE_CONFIG_DIR"))
	addWithLinks("podman's own files", filepath.Join(config, "containers"))
	add("podman's own files", filepath.Join(data, "containers"), "/etc/containers", "/var/lib/containers",
		os.Getenv("CONTAINERS_CONF"), os.Getenv("CONTAINERS_STORAGE_CONF"))
	for _, credential := range user.Credentials {
		if credential.File != "" {
			add("a credential's file", credential.File.Expand(p.Home))
		}
	}
	return list
}
