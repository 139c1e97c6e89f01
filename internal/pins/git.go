package pins

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/umwelt-dev/umwelt/internal/safefile"
	"github.com/umwelt-dev/umwelt/policy"
)

// maxGitFile bounds a configuration or a pointer. A branch takes about 80 bytes
// of the first.
const maxGitFile = 1 << 20

// read returns the text of one of git's small files, or "".
func (s *surveyor) read(path string) string {
	found, ok := s.find(path)
	if !ok || !found.is(unix.S_IFREG) || s.access(found.path) == policy.Absent {
		return ""
	}
	_, _ = s.watcher.watch(found.path, contentEvents)
	text, err := safefile.Read(found.path, maxGitFile)
	s.fail(err)
	return text
}

// pointer returns where a one-line file of git's leads, or "".
func (s *surveyor) pointer(path string) string {
	target := strings.TrimSpace(strings.TrimPrefix(s.read(path), "gitdir:"))
	if policy.CheckPathText(target) != nil {
		return ""
	}
	return relativeTo(filepath.Dir(path), target)
}

func relativeTo(dir, path string) string { return policy.ExpandPath(path, os.Getenv("HOME"), dir) }

func (s *surveyor) exists(path string) bool {
	_, ok := s.find(path)
	return ok
}

// asGitDir surveys a share that is, or may be, a git directory. It reports
// whether its name rules out its being a work tree as well.
func (s *surveyor) asGitDir(top string) bool {
	inModules := strings.Contains(top+"/", "/.git/modules/")
	if filepath.Base(top) == ".git" || (inModules || strings.HasSuffix(top, ".git")) && s.exists(top+"/config") {
		s.gitDir(top, top)
	}
	if inModules {
		s.modules(top)
	}
	return inModules || filepath.Base(top) == ".git"
}

// repository surveys the git directory of a work tree.
func (s *surveyor) repository(top string) {
	dotGit := filepath.Join(top, ".git")
	found, ok := s.pinLinksTo(dotGit)
	if !ok {
		return
	}
	dir := found.path
	if !found.is(unix.S_IFDIR) {
		s.pinDefault(dotGit)
		if dir = s.pointer(dotGit); dir == "" {
			return
		}
		if records := filepath.Dir(dir); filepath.Base(records) == "worktrees" {
			dir = filepath.Dir(records)
		}
	}
	if found, ok := s.pinLinksTo(dir); ok && s.access(found.path) != policy.Absent {
		dir = found.path
		s.gitDir(dir, top)
	}
	if top == s.Workspace && s.access(dir) != policy.Writable {
		s.MainRepository = dir
	}
}

// gitDir surveys a git directory, whose work tree is top.
func (s *surveyor) gitDir(dir, top string) {
	s.reportConfigured(dir, top)
	if s.gitDirs[dir] {
		return
	}
	s.gitDirs[dir] = true
	s.pinDefault(dir + "/config")
	s.pinDefault(dir + "/config.worktree")
	s.pinDir(dir + "/hooks")
	s.report(dir + "/commondir")
	for _, record := range s.subdirectories(dir + "/worktrees") {
		s.worktreeRecord(record)
	}
	s.modules(dir + "/modules")
}

// reportConfigured reports the hooks and the includes that a configuration
// names. They are usually tracked files, which a pin would leave stale.
func (s *surveyor) reportConfigured(dir, top string) {
	config := s.read(dir + "/config")
	for _, hooks := range append(values(config, "hookspath"), s.HooksPath) {
		if hooks == "" {
			continue
		}
		hooks = relativeTo(top, hooks)
		if filepath.Base(hooks) == "_" {
			hooks = filepath.Dir(hooks) // husky's stubs run the scripts one level up
		}
		s.report(hooks)
	}
	for _, include := range values(config, "path") {
		s.report(relativeTo(dir, include))
	}
}

func (s *surveyor) subdirectories(path string) (dirs []string) {
	parent, ok := s.pinLinksTo(path)
	if !ok || !parent.is(unix.S_IFDIR) || s.access(parent.path) != policy.Writable {
		return nil
	}
	names, err := s.list(parent.path)
	s.fail(err)
	for _, name := range names {
		e, err := s.look(filepath.Join(parent.path, name))
		if s.fail(err); e.is(unix.S_IFDIR) {
			dirs = append(dirs, e.path)
		}
	}
	return dirs
}

// worktreeRecord pins the whole record of a work tree that the sandbox cannot
// write, which git inside would prune as deleted. Of a share's own record it
// pins what tells git where the configuration is. The agent's own work trees
// stay its own.
func (s *surveyor) worktreeRecord(record string) {
	dotGit := s.pointer(record + "/gitdir")
	if filepath.Base(dotGit) != ".git" {
		return
	}
	found, ok := s.find(dotGit)
	switch {
	case !ok:
	case s.access(found.path) != policy.Writable:
		s.pinDefault(record)
		delete(s.stamps, s.key(record)) // the host's `git worktree add` is no news
	case slices.ContainsFunc(s.View.Shares, func(share policy.Share) bool { return share.Path == filepath.Dir(found.path) }):
		for _, name := range []string{"gitdir", "commondir", "config.worktree"} {
			s.pinDefault(filepath.Join(record, name))
		}
	}
}

// gitsOwn are the directories of a git directory that hold no submodule.
var gitsOwn = []string{"objects", "refs", "reftable", "logs", "hooks", "info", "lfs", "worktrees", "modules", "rr-cache"}

// modules surveys the submodules' git directories, whose names may have
// slashes. It goes on below one that it has found, or a decoy config in a
// parent would keep it from the real one.
func (s *surveyor) modules(dir string) {
	for _, sub := range s.subdirectories(dir) {
		isModule := s.exists(sub + "/config")
		if s.looks > maxLooks || !isModule && s.gitDirs[dir] && slices.Contains(gitsOwn, filepath.Base(sub)) {
			continue
		}
		if isModule {
			top := sub
			for _, worktree := range values(s.read(sub+"/config"), "worktree") {
				top = relativeTo(sub, worktree)
				if found, ok := s.find(top + "/.git"); ok && found.is(unix.S_IFREG) {
					s.pinDefault(top + "/.git")
				}
			}
			s.gitDir(sub, top)
		}
		s.modules(sub)
	}
}
