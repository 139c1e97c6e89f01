package policy

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestGrants(t *testing.T) {
	paths := Paths{
		Home:       "/home/u",
		Reserved:   []Reserved{{"/home/u/src/keys/id", "a key"}},
		Programs:   []string{"/home/u/tools/umwelt"},
		SearchPath: []string{"/home/u/bin", "/home/u/opt/x/bin", "/home/u/named"},
		Roots:      []string{"/home", "/home/u/.cargo/registry", "/home/u/named", "/srv", "/data", "/tmp"},
		Ceiling:    []string{"/home", "/srv", "/tmp"},
		Caches:     []string{"/home/u/work/go"},
	}
	// Each refusal stands beside its nearest allowed case.
	for _, c := range []struct {
		refused, allowed string
		mode             Mode
	}{
		{"/home/u", "/home/u/a", ReadOnly},
		{"/home", "/home/user", ReadOnly},
		{"/home/u/.config", "/home/u/a/.config", ReadOnly},
		{"/home/u/.cargo", "/home/u/.cargo/registry", ReadOnly},
		{"/home/u/src", "/home/u/src/app", ReadOnly},
		{"/home/u/src/keys/id/x", "/home/u/src/keys/id2", ReadOnly},
		{"/home/u/tools", "/home/u/tools/other", ReadOnly},
		{"/home/u/work", "/home/u/work/go/src", ReadOnly},
		{"/srvx", "/srv", ReadOnly},
		{"/data", "/srv/data", ReadOnly},
		{"/tmp", "/tmp/x", ReadOnly},
		{"/home/u/a\u202eb", "/home/u/å b", ReadOnly},
		{"/home/u/bin", "/home/u/named", ReadWrite},
		{"/home/u/opt", "/home/u/opt/x/lib", ReadWrite},
		{"/srv/r/.git/hooks/x", "/srv/r/.git", ReadWrite},
		{"/srv/r/.git/worktrees", "/srv/r/.git/modules/sub", ReadWrite},
		{"/srv/r/.opencode", "/srv/r/.opencodes", ReadWrite},
	} {
		if paths.CheckGrant(c.refused, c.mode) == nil {
			t.Errorf("%q is allowed %s", c.refused, c.mode)
		}
		if err := paths.CheckGrant(c.allowed, c.mode); err != nil {
			t.Error(err)
		}
		if err := paths.CheckGrant(c.refused, ReadOnly); c.mode == ReadWrite && err != nil {
			t.Error(err)
		}
	}
	if paths.CheckWorkspace("/home/u/tools") == nil || paths.CheckMount("/home/u/tools") != nil || paths.CheckMount("/data") == nil {
		t.Error("umwelt's programs may be mounted under the ceiling, but never be in a workspace")
	}
}

func TestTheDeepestShareDecidesBelowPinsAndHides(t *testing.T) {
	access := View{
		Shares: []Share{{"/a/b", ReadWrite}, {"/a", ReadOnly}, {"/a/b/c", ReadWrite}, {"/a/b/c", ReadOnly}, {"/a/b/pin/in", ReadWrite}, {"/a/b/hid/in", ReadOnly}},
		Pins:   []string{"/a/b/pin", "/elsewhere"},
		Hides:  []string{"/a/b/hid"},
	}.Access()
	for path, want := range map[string]Access{
		"/a/x": Readable, "/a/b/x": Writable, "/a/b/c/x": Readable, "/a/bc": Readable,
		"/a/b/pin/in/x": Readable, "/a/b/hid/in": Hidden, "/elsewhere": Absent, "/": Absent,
	} {
		if got := access(path); got != want {
			t.Errorf("%s: got %d, want %d", path, got, want)
		}
	}
}

func TestLayersMakeTheViewTrueAndCannotBeRenamed(t *testing.T) {
	path := rapid.Map(rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "a-b"}), 1, 4), func(names []string) string { return "/" + strings.Join(names, "/") })
	share := rapid.Custom(func(t *rapid.T) Share { return Share{path.Draw(t, "path"), Mode(rapid.Bool().Draw(t, "rw"))} })
	for seed := range 2000 {
		view := View{rapid.SliceOfN(share, 1, 6).Example(seed), rapid.SliceOfN(path, 0, 3).Example(seed + 1), rapid.SliceOfN(path, 0, 2).Example(seed + 2), []string{path.Example(seed + 4)}}
		layers, access := view.Layers(), view.Access()
		for _, probe := range rapid.SliceOfN(path, 8, 8).Example(seed + 3) {
			mounted := Absent
			for _, layer := range layers { // parents first
				if Within(probe, layer.Path) {
					mounted = layer.Access
				}
			}
			if mounted != access(probe) {
				t.Fatalf("%v: %s is mounted %d, but policy says %d", view, probe, mounted, access(probe))
			}
		}
		for _, layer := range layers {
			parent := filepath.Dir(layer.Path)
			if access(parent) != Absent && !slices.ContainsFunc(layers, func(l Layer) bool { return l.Path == parent }) {
				t.Fatalf("%v: %s is no mount point, so %s could be carried off", view, parent, layer.Path)
			}
		}
	}
}
