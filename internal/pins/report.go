package pins

import (
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/umwelt-dev/umwelt/internal/safefile"
	"github.com/umwelt-dev/umwelt/policy"
)

// MaxTree bounds the entries that are followed in one reported directory.
const MaxTree = 1000

// stampKey is a path, and the share that it was found from.
type stampKey struct{ top, path string }

func (s *surveyor) key(path string) stampKey { return stampKey{s.top, path} }

// stamp is the state of a reported file. A pin's has only a root, since only
// its appearing is news.
type stamp struct {
	root         string
	file         safefile.Identity
	size         int64
	mtime, ctime unix.Timespec
}

// A Change is a file that the host may execute. Root is the reported path that
// it was found from: itself, a directory above it, or a link to it.
type Change struct{ Root, Path string }

// ChangedSince lists the files that are new, changed or gone since an earlier
// survey, among those of the shares that both surveys cover.
func (s Survey) ChangedSince(before Survey) (changes []Change) {
	for key, now := range s.stamps {
		then, existed := before.stamps[key]
		if then.root = now.root; before.tops[key.top] && !s.made[key.path] && (!existed || then != now) {
			changes = append(changes, Change{now.root, key.path})
		}
	}
	for key, then := range before.stamps {
		if _, exists := s.stamps[key]; s.tops[key.top] && !exists && then != (stamp{root: then.root}) {
			changes = append(changes, Change{then.root, key.path})
		}
	}
	slices.SortFunc(changes, func(a, b Change) int { return strings.Compare(a.Path, b.Path) })
	changes = slices.CompactFunc(changes, func(a, b Change) bool { return a.Path == b.Path })
	// A directory says nothing that the name of a file in it does not.
	return slices.DeleteFunc(slices.Clone(changes), func(dir Change) bool {
		i, _ := slices.BinarySearchFunc(changes, dir.Path+"/", func(c Change, path string) int { return strings.Compare(c.Path, path) })
		return i < len(changes) && policy.Within(changes[i].Path, dir.Path)
	})
}

// report stamps a file, or the files of a directory. One that cannot be looked
// at loses its stamp, which is a change too.
func (s *surveyor) report(root string) {
	s.walk(root, func(found entry, links []entry) bool {
		for _, link := range links {
			s.stamp(root, link)
		}
		return found.path != "" && s.stamp(root, found)
	})
}

// reportLinksIn reports what the links in a pinned directory lead to, such as
// the tracked script that a hook often is.
func (s *surveyor) reportLinksIn(dir string) {
	top, _, _ := s.follow(dir)
	s.walk(top.path, func(found entry, links []entry) bool {
		if len(links) > 0 {
			s.report(links[0].path)
		}
		return len(links) == 0 && filepath.Base(found.path) != "node_modules"
	})
}

// walk visits what root leads to, and the entries of each directory for which
// visit returns true. found is zero for a name that leads nowhere.
func (s *surveyor) walk(root string, visit func(found entry, links []entry) bool) {
	for queue, n := []string{root}, 0; root != "" && n < len(queue); n++ {
		if n == MaxTree {
			s.TooLarge = append(s.TooLarge, root)
			return
		}
		found, links, _ := s.follow(queue[n])
		if found.path != "" && policy.Within(s.Workspace, found.path) {
			found = entry{} // a link back to the workspace must not report all of it
		}
		if visit(found, links) && found.is(unix.S_IFDIR) && s.access(found.path) != policy.Absent {
			names, _ := s.list(found.path)
			for _, name := range names[:min(len(names), max(0, MaxTree+1-len(queue)))] {
				queue = append(queue, filepath.Join(found.path, name))
			}
		}
	}
}

// stamp watches the file itself, so that a write through a hard link is seen.
func (s *surveyor) stamp(root string, e entry) bool {
	if s.access(e.path) != policy.Writable {
		return false
	}
	if e.is(unix.S_IFREG) {
		_, _ = s.watcher.watch(e.path, contentEvents)
		_ = unix.Lstat(e.path, &e.stat)
	}
	s.stamps[s.key(e.path)] = stamp{root, e.file, e.stat.Size, e.stat.Mtim, e.stat.Ctim}
	return true
}
