package secret

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// maxLinks is the kernel's own limit for one path.
const maxLinks = 40

var errUntrusted = errors.New("an agent can write there\nhint: move it, and every link on the way to it, out of workspaces and writable grants")

// resolve follows path one step at a time, and refuses to set foot in an
// untrusted directory. Looking only at where a path ends would miss a link in
// the middle of a chain, which the agent could point at any file on the host.
// Since the agent can change no step of an accepted path, it stays good after
// this check.
func resolve(path string, untrusted []string) (string, error) {
	if !filepath.IsAbs(path) {
		return "", errors.New("the path is relative\nhint: write it in full")
	}
	at, rest, links := "/", path, 0
	for rest != "" {
		var step string
		step, rest, _ = strings.Cut(rest, "/")
		// at holds no link, so Join reads ".." as the kernel does.
		next := filepath.Join(at, step)
		for _, dir := range untrusted {
			if strings.HasPrefix(next+"/", strings.TrimSuffix(dir, "/")+"/") {
				return "", fmt.Errorf("the path leads into %.200q, and %w", dir, errUntrusted)
			}
		}
		target, err := os.Readlink(next)
		if errors.Is(err, syscall.EINVAL) { // It exists and is not a link.
			at = next
			continue
		} else if err != nil {
			return "", unreachable(err)
		}
		if links++; links > maxLinks {
			return "", unreachable(syscall.ELOOP)
		}
		if filepath.IsAbs(target) {
			at = "/"
		}
		rest = target + "/" + rest
	}
	return at, nil
}

// unreachable leaves the path out: the caller names as much of it as is safe.
func unreachable(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return fmt.Errorf("%w\nhint: check the path in the credential's configuration, and its permissions", err)
}
