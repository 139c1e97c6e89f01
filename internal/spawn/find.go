package spawn

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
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

// maxLinks is the kernel's limit on the links followed in one path.
const maxLinks = 40

// trusts resolves path one name at a time, as the kernel does, and refuses it
// if any step lands in an untrusted directory. Where it ends is not enough: a
// link on the way, such as a virtualenv's python, can be repointed at any time.
func (f Finder) trusts(path string) bool {
	at, names := "/", strings.Split(path, "/")
	for links := 0; len(names) > 0; {
		next := filepath.Join(at, names[0])
		names = names[1:]
		if slices.ContainsFunc(f.Untrusted, func(dir string) bool { return strings.HasPrefix(next+"/", dir+"/") }) {
			return false
		}
		target, err := os.Readlink(next)
		if errors.Is(err, syscall.EINVAL) { // it exists, and is no link
			at = next
			continue
		}
		if links++; err != nil || links > maxLinks {
			return false
		}
		if filepath.IsAbs(target) {
			at = "/"
		}
		names = append(strings.Split(target, "/"), names...)
	}
	return true
}
