package policy

import (
	"regexp"
	"testing"
)

// However a path is spelled, a grant of it stays in the home directory, out of
// its dot-entries and clear of what is reserved. A writable one also stays
// clear of what the host executes.
func FuzzGrantPath(f *testing.F) {
	for _, seed := range []string{"~/lib", "../../.ssh/", "~/x/..//keys/a", "/home/alice2", "~/lib/.git/./hooks", "~/tools", "~/a\u202e"} {
		f.Add(seed, true)
	}
	paths := Paths{
		Home: "/home/alice", Roots: []string{"/home/alice"},
		Reserved: []Reserved{{"/home/alice/x/keys", "keys"}}, SearchPath: []string{"/home/alice/tools/bin"},
	}
	inHome := regexp.MustCompile(`^/home/alice/[^./]`)
	never := regexp.MustCompile(`^/home/alice/x(/keys(/.*)?)?$|/\.\.?(/|$)|//|[\p{Cc}\p{Cf}]`)
	executed := regexp.MustCompile(`^/home/alice/tools(/bin)?$|/(\.git/hooks|\.opencode)(/|$)`)
	f.Fuzz(func(t *testing.T, asked string, writable bool) {
		path := ExpandPath(asked, paths.Home, "/home/alice/code/app")
		if paths.CheckGrant(path, Mode(writable)) == nil && (!inHome.MatchString(path) || never.MatchString(path) || writable && executed.MatchString(path)) {
			t.Fatalf("%q may be granted, as %q", asked, path)
		}
	})
}
