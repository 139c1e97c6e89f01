package spawn

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// Sibling returns the path of another umwelt program. They find each other
// beside their own executable, never through PATH.
func Sibling(name string) (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	path := filepath.Join(filepath.Dir(self), name)
	if _, err := exec.LookPath(path); err != nil {
		return "", fmt.Errorf("%s is missing from %s\nhint: install all of umwelt's programs together, with `make install`", name, filepath.Dir(self))
	}
	return path, nil
}

// systemDirs are searched last, since a service's PATH often lacks some.
var systemDirs = []string{"/usr/local/bin", "/usr/bin", "/bin", "/usr/local/sbin", "/usr/sbin", "/sbin"}

// Finder looks for host programs, passing over whatever an agent can write.
type Finder struct {
	// Untrusted holds resolved directories: workspaces and writable grants.
	Untrusted []string
}

// Path returns this process's PATH without its relative and untrusted entries.
// Give it to any child that starts programs of its own.
func (f Finder) Path() string {
	var dirs []string
	for _, dir := range append(filepath.SplitList(os.Getenv("PATH")), systemDirs...) {
		if filepath.IsAbs(dir) && !slices.Contains(dirs, dir) && f.trusts(dir) {
			dirs = append(dirs, dir)
		}
	}
	return strings.Join(dirs, ":")
}

// Find returns the absolute path of the first trusted program called name.
func (f Finder) Find(name string) (string, error) {
	for _, dir := range filepath.SplitList(f.Path()) {
		path := filepath.Join(dir, name)
		if _, err := exec.LookPath(path); err == nil && f.trusts(path) {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s was not found on PATH, outside the directories that an agent can write", name)
}

// trusts looks at where each leading part of path resolves to, because a link
// that lies in an untrusted directory can be repointed at any time.
func (f Finder) trusts(path string) bool {
	for part := filepath.Clean(path); part != "/"; part = filepath.Dir(part) {
		resolved, err := filepath.EvalSymlinks(part)
		if err != nil {
			return false
		}
		if slices.ContainsFunc(f.Untrusted, func(dir string) bool { return strings.HasPrefix(resolved+"/", dir+"/") }) {
			return false
		}
	}
	return true
}
