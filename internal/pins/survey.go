// Package pins finds the files, in what the sandbox can write, that the host
// would execute. Some are pinned read-only; a change to the others is reported.
//
// Everything that it looks at is hostile: it follows symlinks by hand, reads
// only regular files, and bounds its work.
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

// What is pinned and reported at the top of each writable share, beside git's
// own files.
var (
	pinnedAtTop   = []string{"opencode.json", "opencode.jsonc"}
	// With a HEAD, git may take the top itself for a repository, whose config
	// is not pinned.
	reportedAtTop = []string{".envrc", ".vscode", ".mcp.json", "HEAD"}
)

const (
	// opencodeDir is created if absent, so that there is something to pin.
	opencodeDir = ".opencode"
	// maxLooks bounds the names that a survey looks at, for each share.
	maxLooks = 20000
	// maxTree bounds the files that are followed in a reported directory.
	maxTree = 1000
)

// Rules say where to look.
type Rules struct {
	Workspace string
	// View has the shares and nothing else.
	View      policy.View
	Shield    policy.Shield
	Unprotect []policy.LocalPath
	// Report lists more files to report, relative to the workspace.
	Report []string
	// HooksPath is the user's own core.hooksPath, if they have one.
	HooksPath string
}

// Survey is what was found. All its paths are free of symlinks, apart from
// the last part of a pin.
type Survey struct {
	Pins, Hides map[string]safefile.Identity
	// Shares holds what is at each share's path now.
	Shares map[string]safefile.Identity
	// MainRepository is the git directory that the workspace's .git file points
	// to, if the sandbox cannot write it.
	MainRepository string

	stamps map[stampKey]stamp
	tops   map[string]bool
}

// ChangedSince lists the files that are new, changed or gone since an earlier
// survey, among those of the shares that both surveys cover.
func (s Survey) ChangedSince(before Survey) (changed []string) {
	for key, now := range s.stamps {
		if then, existed := before.stamps[key]; before.tops[key.top] && (!existed || then != now) {
			changed = append(changed, key.path)
		}
	}
	for key, then := range before.stamps {
		if _, exists := s.stamps[key]; s.tops[key.top] && !exists && then != (stamp{}) {
			changed = append(changed, key.path)
		}
	}
	slices.Sort(changed)
	// A directory says nothing that the name of a file in it does not.
	changed = slices.Compact(changed)
	return slices.DeleteFunc(slices.Clone(changed), func(dir string) bool {
		i, _ := slices.BinarySearch(changed, dir+"/")
		return i < len(changed) && policy.Within(changed[i], dir)
	})
}

// stampKey is a path, and the share that it was found from.
type stampKey struct{ top, path string }

// stamp is the state of a reported file. A pin's is zero: only its appearing
// is news.
type stamp struct {
	file         safefile.Identity
	size         int64
	mtime, ctime unix.Timespec
}

// Survey looks afresh. An error means that something to be pinned may be
// missing from it.
func (w *Watcher) Survey(rules Rules) (Survey, error) {
	s := &surveyor{Rules: rules, watcher: w, access: rules.View.Access(), Survey: Survey{
		Pins: map[string]safefile.Identity{}, Hides: map[string]safefile.Identity{},
		Shares: map[string]safefile.Identity{}, stamps: map[stampKey]stamp{}, tops: map[string]bool{},
	}}
	w.renew(func() {
		for _, share := range rules.View.Shares {
			s.top, s.looks, s.gitDirs = share.Path, 0, map[string]bool{}
			s.share(share)
		}
		s.top = rules.Workspace
		s.shield()
		w.stale = s.err != nil
	})
	if s.err != nil {
		return s.Survey, fmt.Errorf("cannot check the files that umwelt keeps read-only: %w\nhint: the user has to mend that on the host", s.err)
	}
	return s.Survey, nil
}

type surveyor struct {
	Rules
	Survey
	watcher *Watcher
	access  func(string) policy.Access
	err     error

	// The share that is being surveyed, and what has been done for it.
	top     string
	gitDirs map[string]bool
	looks   int
}

func (s *surveyor) key(path string) stampKey { return stampKey{s.top, path} }

func (s *surveyor) fail(err error) {
	if err != nil && s.err == nil && !isAbsent(err) {
		s.err = err
	}
}

func isAbsent(err error) bool { return errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR) }

func (s *surveyor) share(share policy.Share) {
	// These fail only if it is gone or unreadable, which Shares then shows.
	if parent, err := s.watcher.watch(filepath.Dir(share.Path), entryEvents); err == nil {
		parent.names[filepath.Base(share.Path)] = true
	}
	file, kind, _ := safefile.Lookup(share.Path)
	s.Shares[share.Path] = file
	if kind != unix.S_IFDIR || s.access(share.Path) != policy.Writable {
		return
	}
	top := share.Path
	s.tops[top] = true
	if s.isGitDir(top) {
		s.gitDir(top, top)
		return
	}
	s.pinDir(filepath.Join(top, opencodeDir))
	for _, name := range pinnedAtTop {
		s.pinDefault(filepath.Join(top, name))
	}
	for _, name := range reportedAtTop {
		s.report(filepath.Join(top, name))
	}
	s.repository(top)
}

func (s *surveyor) shield() {
	for _, name := range s.Report {
		s.report(filepath.Join(s.Workspace, name))
	}
	for _, path := range s.Shield.Protect {
		s.pin(filepath.Join(s.Workspace, string(path)))
	}
	for _, path := range s.Shield.Hide {
		if found, ok := s.pinLinksTo(filepath.Join(s.Workspace, string(path))); ok && !policy.Within(s.Workspace, found.path) {
			s.Hides[found.path] = found.file
		}
	}
}

// entry is a name on the host, not followed.
type entry struct {
	path string
	file safefile.Identity
	stat unix.Stat_t
}

func (e entry) is(kind uint32) bool { return e.stat.Mode&unix.S_IFMT == kind }

// look watches a name and returns what it is.
func (s *surveyor) look(path string) (entry, error) {
	if s.looks++; s.looks > maxLooks {
		return entry{}, fmt.Errorf("there are more than %d of them, at %q", maxLooks, path)
	}
	if dir := filepath.Dir(path); s.access(dir) == policy.Writable {
		parent, err := s.watcher.watch(dir, entryEvents)
		if err != nil {
			return entry{}, err
		}
		parent.names[filepath.Base(path)] = true
	}
	e := entry{path: path}
	if err := unix.Lstat(path, &e.stat); err != nil {
		return e, &fs.PathError{Op: "stat", Path: path, Err: err}
	}
	e.file = safefile.Identity{Device: e.stat.Dev, Inode: e.stat.Ino}
	return e, nil
}

// follow resolves path as the host would. It returns what that leads to, and
// the symlinks on the way. Trouble where the sandbox cannot write is not the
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
			if s.access(at) != policy.Writable || errors.Is(err, unix.ENAMETOOLONG) {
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

// pinLinksTo pins the symlinks that lead to path, so that none can be repointed.
func (s *surveyor) pinLinksTo(path string) (entry, bool) {
	found, links, err := s.follow(path)
	s.fail(err)
	for _, link := range links {
		s.pinEntry(link)
	}
	return found, err == nil
}

func (s *surveyor) pin(path string) (entry, bool) {
	found, ok := s.pinLinksTo(path)
	if ok {
		s.pinEntry(found)
	}
	return found, ok
}

func (s *surveyor) pinEntry(e entry) {
	// A link that leads back to the workspace must not freeze all of it.
	if s.access(e.path) != policy.Writable || policy.Within(s.Workspace, e.path) {
		return
	}
	s.Pins[e.path] = e.file
	if _, reported := s.stamps[s.key(e.path)]; !reported {
		s.stamps[s.key(e.path)] = stamp{}
	}
	s.fail(policy.CheckPathText(e.path))
}

// lifted reports whether the project's unprotect list covers a default pin.
func (s *surveyor) lifted(path string) bool {
	return slices.ContainsFunc(s.Unprotect, func(p policy.LocalPath) bool { return policy.Within(path, filepath.Join(s.Workspace, string(p))) })
}

// pinDefault pins path or, if that is lifted, reports it.
func (s *surveyor) pinDefault(path string) {
	if s.lifted(path) {
		s.report(path)
	} else {
		s.pin(path)
	}
}

// pinDir makes the directory first. Where that fails the agent cannot make it
// either, and if it does after all, the next survey pins and reports it.
func (s *surveyor) pinDir(path string) {
	if !s.lifted(path) && s.access(path) == policy.Writable {
		_ = safefile.Mkdir(path)
	}
	s.pinDefault(path)
}

// report stamps a file, or the files of a directory. One that cannot be looked
// at loses its stamp, which is a change too.
func (s *surveyor) report(path string) {
	budget := maxTree
	var visit func(path string)
	visit = func(path string) {
		if budget--; budget < 0 {
			return
		}
		found, links, err := s.follow(path)
		for _, link := range links {
			s.stamp(link)
		}
		if err != nil || policy.Within(s.Workspace, found.path) || !s.stamp(found) || !found.is(unix.S_IFDIR) {
			return
		}
		names, _ := s.list(found.path)
		for _, name := range names {
			visit(filepath.Join(found.path, name))
		}
	}
	visit(path)
}

// stamp watches the file itself, so that a write through a hard link is seen.
func (s *surveyor) stamp(e entry) bool {
	if s.access(e.path) != policy.Writable {
		return false
	}
	if e.is(unix.S_IFREG) {
		_, _ = s.watcher.watch(e.path, contentEvents)
		_ = unix.Lstat(e.path, &e.stat)
	}
	s.stamps[s.key(e.path)] = stamp{e.file, e.stat.Size, e.stat.Mtim, e.stat.Ctim}
	return true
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
