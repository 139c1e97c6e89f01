package environ

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/umwelt-dev/umwelt/internal/project"
	"github.com/umwelt-dev/umwelt/policy"
)

// MissingTools names the entries of PATH that the sandbox lacks, with the
// `mounts` line that would bring them in. It returns "" if there are none.
func MissingTools(p project.Project, c project.Config) string {
	if c.Sandbox.Image != "" {
		return ""
	}
	visible := slices.Concat([]string{"/usr", "/bin", "/sbin", p.Workspace}, c.Mounts)
	var missing, mounts []string
	for _, dir := range c.Paths.SearchPath {
		inside := slices.ContainsFunc(visible, func(v string) bool { return policy.Within(dir, v) })
		if inside || !hasTools(dir) || c.Paths.CheckMount(dir) != nil {
			continue
		}
		missing = append(missing, p.Abbreviate(dir))
		for _, root := range toolchainRoots(dir, p.RealHome) {
			if c.Paths.CheckMount(root) != nil {
				root = dir
			}
			visible, mounts = append(visible, root), append(mounts, root)
		}
	}
	if len(missing) == 0 {
		return ""
	}
	var line []string
	for _, mount := range slices.Concat(c.Mounts, mounts) {
		line = append(line, strconv.Quote(p.Abbreviate(mount)))
	}
	return fmt.Sprintf("these entries of PATH lie outside the sandbox: %s\nhint: to bring them in read-only, put this in %s: mounts = [%s]",
		strings.Join(missing, ", "), p.Abbreviate(project.Resolve(p.UserFile())), strings.Join(line, ", "))
}

func hasTools(dir string) bool {
	entries, _ := os.ReadDir(dir)
	return slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return !strings.HasPrefix(e.Name(), "umwelt") })
}

// toolchainRoots returns what the programs in dir need in order to work.
func toolchainRoots(dir, home string) []string {
	parent := filepath.Dir(dir)
	has := func(name string) bool {
		_, err := os.Stat(filepath.Join(parent, name))
		return err == nil
	}
	switch {
	case parent == filepath.Join(home, ".cargo"): // which also holds registry tokens
		return []string{dir, filepath.Join(home, ".rustup")}
	case parent != filepath.Join(home, ".local") && (has("lib") || has("libexec") || has("versions")):
		return []string{parent}
	}
	return []string{dir}
}

// NeedsGroups explains, if the workspace has a directory that the user can
// write only through a supplementary group, why the sandbox cannot. Call it
// when the runtime does not keep groups. It looks at the first few levels only.
func NeedsGroups(workspace string) string {
	groups, _ := os.Getgroups()
	groups = slices.DeleteFunc(groups, func(gid int) bool { return gid == os.Getgid() })
	const mostDirs = 500
	for queue, n := []string{workspace}, 0; len(groups) > 0 && n < min(len(queue), mostDirs); n++ {
		info, err := os.Lstat(queue[n])
		if err != nil {
			continue
		}
		stat := info.Sys().(*syscall.Stat_t)
		if int(stat.Uid) != os.Getuid() && stat.Mode&0o022 == 0o020 && slices.Contains(groups, int(stat.Gid)) {
			return fmt.Sprintf("%q is writable only through a supplementary group, which this container runtime cannot keep, so the sandbox cannot write it\n"+
				"hint: use crun as podman's runtime; it needs cgroup v2", queue[n])
		}
		entries, _ := os.ReadDir(queue[n])
		for _, entry := range entries {
			if entry.IsDir() && entry.Name() != ".git" {
				queue = append(queue, filepath.Join(queue[n], entry.Name()))
			}
		}
	}
	return ""
}
