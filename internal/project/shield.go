package project

import (
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/umwelt-dev/umwelt/internal/safefile"
	"github.com/umwelt-dev/umwelt/policy"
)

// Shield returns what is protected and hidden in the workspace. That includes
// what any workspace around this one lists, since its agent could have made
// this directory a workspace just to be rid of that.
func (p Project) Shield() (policy.Shield, error) {
	shield, err := p.ownShield()
	for _, outer := range p.enclosing() {
		theirs, outerErr := p.Project(outer).ownShield()
		err = errors.Join(err, outerErr)
		shield.Protect = append(shield.Protect, p.localised(outer, theirs.Protect)...)
		shield.Hide = append(shield.Hide, p.localised(outer, theirs.Hide)...)
	}
	return shield, err
}

// enclosing lists the known workspaces that this one lies in.
func (p Project) enclosing() []string {
	return slices.DeleteFunc(p.Workspaces(), func(other string) bool { return other == p.Workspace || !policy.Within(p.Workspace, other) })
}

func (p Project) localised(outer string, paths []policy.LocalPath) (local []policy.LocalPath) {
	for _, path := range paths {
		if rest, ok := strings.CutPrefix(filepath.Join(outer, string(path)), p.Workspace+"/"); ok {
			local = append(local, policy.LocalPath(rest))
		}
	}
	return local
}

var shieldKey = regexp.MustCompile(`(?m)^[^#\n]*\b(protect|hide)["']?\s*=`)

// ownShield joins the accepted copy's entries and the workspace file's. A file
// that cannot be read is an error only if it may add some, since going on would
// then expose what its author meant to hide. [Project.Pending] reports any other.
func (p Project) ownShield() (policy.Shield, error) {
	accepted, err := p.Accepted()
	if err != nil {
		return policy.Shield{}, err
	}
	var pending policy.Shield
	text, err := p.readCurrent()
	mayAdd := err != nil && !errors.Is(err, safefile.ErrNotRegular)
	if err == nil {
		pending, err = policy.ParseShield(p.File(), text)
		mayAdd = err != nil && shieldKey.MatchString(strings.Replace(text, accepted.stored.Text, "", 1))
	}
	if mayAdd {
		return policy.Shield{}, fmt.Errorf("%w\nhint: mend the file; umwelt does not start while its protect and hide lists cannot be read", err)
	}
	return policy.Shield{
		Protect: slices.Concat(accepted.Project.Protect, pending.Protect),
		Hide:    slices.Concat(accepted.Project.Hide, pending.Hide),
	}, nil
}
