package main

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	h "github.com/umwelt-dev/umwelt/tests/harness"
)

// A scribe keeps a write and an edit in flight, and knows what each of their
// files may hold.
type scribe struct{ written, edited page }

const scribeDir = "pages"

// A page is a file whose every line names its version.
type page struct {
	name string
	// It may hold the last version whose call worked, or one tried since.
	confirmed, tried int
}

// text is longer than a pipe or one read holds, and its length varies.
func text(version int) string {
	return strings.Repeat(fmt.Sprintf("version %d.\n", version), 7000+version%7*300)
}

// content is as it would be after only edits, or only writes.
func (p *page) content(version int) string {
	if p.name == "edited" {
		return strings.ReplaceAll(text(0), " 0.", fmt.Sprintf(" %d.", version))
	}
	return text(version)
}

func (p *page) path() string { return scribeDir + "/" + p.name }

func (sc *scribe) prepare(site *h.User) {
	sc.written.name, sc.edited.name = "written", "edited"
	site.Write(sc.written.path(), text(0))
	site.Write(sc.edited.path(), text(0))
}

// work goes on until halt is set or a call fails, and returns each page's last outcome.
func (sc *scribe) work(s *scene, halt *atomic.Bool) []outcome {
	last := make([]outcome, 2)
	var pens sync.WaitGroup
	for i, p := range []*page{&sc.written, &sc.edited} {
		pens.Go(func() {
			for last[i].worked() && !halt.Load() {
				last[i] = p.change(s)
			}
		})
	}
	pens.Wait()
	return last
}

func (p *page) change(s *scene) (o outcome) {
	p.tried++
	if p.name == "edited" {
		o = s.call("edit", h.Args{"path": p.path(), "old": fmt.Sprintf(" %d.", p.confirmed), "new": fmt.Sprintf(" %d.", p.tried), "all": true})
	} else {
		o = s.call("write", h.Args{"path": p.path(), "content": p.content(p.tried)})
	}
	if o.worked() {
		p.confirmed = p.tried
	}
	return o
}

// checkFiles is the third invariant: each file is wholly old or wholly new, no
// change that was confirmed is lost, and nothing lies beside them.
func (s *scene) checkFiles() error {
	for _, p := range []*page{&s.scribe.written, &s.scribe.edited} {
		data, err := os.ReadFile(s.site.Path(p.path()))
		var version int
		_, _ = fmt.Sscanf(string(data), "version %d.", &version)
		if err != nil || string(data) != p.content(version) {
			return fmt.Errorf("%s is no whole version: it has %d bytes (%v)", p.path(), len(data), err) //nolint:errorlint // it may be nil
		} else if version < p.confirmed || version > p.tried {
			return fmt.Errorf("%s has version %d, though %d was confirmed and %d tried", p.path(), version, p.confirmed, p.tried)
		}
	}
	want := []string{".umwelt.toml", s.scribe.edited.path(), s.scribe.written.path()}
	if got := strings.Fields(s.site.Sh("git ls-files --others --modified")); !slices.Equal(got, want) {
		return fmt.Errorf("the workspace has %q, and should have %q", got, want)
	}
	return nil
}
