package pins

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/umwelt-dev/umwelt/internal/safefile"
	"github.com/umwelt-dev/umwelt/policy"
)

// maxLooks bounds the names that a survey looks at, for each share. A
// submodule takes about 25.
const maxLooks = 50_000

// entry is a name on the host, not followed.
type entry struct {
	path string
	file safefile.Identity
	stat unix.Stat_t
}

func (e entry) is(kind uint32) bool { return e.stat.Mode&unix.S_IFMT == kind }

type looked struct {
	entry
	err error
}

// look watches a name and returns what it is.
func (s *surveyor) look(path string) (entry, error) {
	l, known := s.seen[path]
	if !known {
		if s.looks++; s.looks > maxLooks {
			return entry{}, fmt.Errorf("there are more than %d of them, at %q", maxLooks, path)
		}
		l.entry, l.err = s.watchAndStat(path)
		s.seen[path] = l
	}
	return l.entry, l.err
}

func (s *surveyor) watchAndStat(path string) (entry, error) {
	e := entry{path: path}
	if dir := filepath.Dir(path); s.access(dir) != policy.Absent {
		parent, err := s.watcher.watch(dir, entryEvents)
		if err != nil {
			return e, err
		}
		parent.names[filepath.Base(path)] = true
	}
	if err := unix.Lstat(path, &e.stat); err != nil {
		return e, &fs.PathError{Op: "stat", Path: path, Err: err}
	}
	e.file = safefile.Identity{Device: e.stat.Dev, Inode: e.stat.Ino}
	return e, nil
}

// find returns what path leads to. Not being able to tell fails the survey.
func (s *surveyor) find(path string) (entry, bool) {
	found, _, err := s.follow(path)
	s.fail(err)
	return found, err == nil
}

// follow resolves path as the host would. It returns what that leads to, and
// the symlinks on the way. Trouble where the sandbox cannot see is not the
// agent's doing, and counts as the path being absent.
func (s *surveyor) follow(path string) (found entry, links []entry, err error) {
	const maxLinks = 40
	at, rest := "/", strings.Split(path, "/")
	for len(rest) > 0 {
		name := rest[0]
		if rest = rest[1:]; name == "" {
			continue
		}
		if found, err = s.look(filepath.Join(at, name)); err != nil {
			if s.access(at) == policy.Absent || errors.Is(err, unix.ENAMETOOLONG) {
				err = fs.ErrNotExist
			}
			return entry{}, links, err
		}
		if !found.is(unix.S_IFLNK) {
			at = found.path
			continue
		}
		target, _ := os.Readlink(found.path)
		if links = append(links, found); len(links) > maxLinks || target == "" {
			return entry{}, links, fs.ErrNotExist
		}
		if filepath.IsAbs(target) {
			at = "/"
		}
		rest = append(strings.Split(target, "/"), rest...)
	}
	if found.path != at {
		err = fs.ErrNotExist // a link to the root
	}
	return found, links, err
}

// list watches a directory and returns its names.
func (s *surveyor) list(dir string) ([]string, error) {
	watched, err := s.watcher.watch(dir, entryEvents)
	if err != nil {
		return nil, err
	}
	watched.all = true
	f, err := safefile.Open(dir, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	names, _ := f.Readdirnames(maxLooks + 1) // so many that looking at them fails
	slices.Sort(names)
	return names, nil
}
