package fsview

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/umwelt-dev/umwelt/internal/mounts"
	"github.com/umwelt-dev/umwelt/internal/safefile"
	"github.com/umwelt-dev/umwelt/policy"
)

type options struct {
	// adding is a share that is not mounted yet, and evict says that it
	// narrows what was writable.
	adding *Share
	evict  bool
	// knownPinsOnly leaves out the pins that have not been mounted before.
	knownPinsOnly bool
	// keepPinsOnError goes on with the last pins if no survey can be made, so
	// that the agent cannot block a revocation by spoiling the survey.
	keepPinsOnError bool
}

// reconcile surveys the host and changes the mounts to match. The host may be
// saving a file at the same moment, so it takes a few tries.
func (v *View) reconcile(o options) (ended []string, err error) {
	const tries = 4
	v.unsettled = true
	for range tries {
		surveyErr := v.resurvey()
		if surveyErr != nil && !o.keepPinsOnError {
			return ended, surveyErr
		}
		if err := v.checkShares(o.adding); err != nil {
			return ended, err
		}
		want, complete := v.plan(o)
		var more []string
		more, err = v.apply(want)
		if ended = append(ended, more...); err == nil || v.err != nil {
			v.unsettled = err != nil || surveyErr != nil || !complete
			return ended, err
		}
	}
	return ended, err
}

// resurvey replaces the survey and reports how it differs from the last.
func (v *View) resurvey() error {
	rules := v.config.Rules
	rules.View = policy.View{Shares: v.policy().Shares}
	survey, err := v.watcher.Survey(rules)
	if err != nil {
		v.survey.Shares = survey.Shares
		return err
	}
	if changed := survey.ChangedSince(v.survey); len(changed) > 0 {
		v.config.Changed(changed)
	}
	v.survey = survey
	return nil
}

// checkShares deals with shares whose paths now mean something else. A mount
// stays with its directory, so the pins, which go by path, would miss it.
func (v *View) checkShares(adding *Share) error {
	for _, share := range slices.Clone(v.shares) {
		if v.survey.Shares[share.Path] == share.File {
			continue
		}
		file, kind, _ := safefile.Lookup(share.Path)
		switch {
		case share == adding:
			return fmt.Errorf("%q is no longer what was approved\nhint: ask again", share.Path)
		case share.Path == v.config.Rules.Workspace:
			return v.fail(errors.New("the workspace was moved or removed on the host"))
		case share.IsFile && kind == unix.S_IFREG:
			share.File = file
		case !share.IsFile: // a file may be in the middle of being saved
			v.drop(share)
			v.config.Vanished(share)
		}
	}
	return nil
}

// plan returns the mounts to have, and whether that is all of them.
func (v *View) plan(o options) (want []mounts.Want, complete bool) {
	files := map[string]safefile.Identity{}
	view := v.policy()
	view.Shares = nil
	for _, share := range v.shares {
		if !share.IsFile || v.survey.Shares[share.Path] == share.File {
			view.Shares, files[share.Path] = append(view.Shares, share.Share), share.File
		}
	}
	maps.Copy(files, v.survey.Pins)
	maps.Copy(files, v.survey.Hides)

	all := len(view.Pins)
	if o.knownPinsOnly {
		view.Pins = slices.DeleteFunc(view.Pins, func(path string) bool { return !v.pinned[path] })
	}
	for _, path := range view.Pins {
		v.pinned[path] = true
	}
	for _, layer := range view.Layers() {
		want = append(want, mounts.Want{
			Layer:  layer,
			File:   files[layer.Path],
			Evict:  o.evict && layer.Path == o.adding.Path,
			Opaque: layer.Path == v.config.Rules.Workspace,
		})
	}
	return want, len(view.Pins) == all
}

func (v *View) apply(want []mounts.Want) (ended []string, err error) {
	if slices.Equal(want, v.want) && v.intact() {
		return nil, nil
	}
	outcome, err := v.config.Apply(mounts.Change{Have: v.have, Want: want, Base: v.base})
	if err != nil {
		return nil, v.fail(err)
	}
	v.have, v.want = outcome.Have, nil
	if restored := slices.DeleteFunc(outcome.Lost, func(path string) bool { return !v.guards(path) }); len(restored) > 0 {
		v.config.Restored(restored)
	}
	if outcome.Failure == "" {
		v.want, v.base = want, nil
		return outcome.Ended, nil
	}
	if err = errors.New(outcome.Failure); v.base != nil {
		v.err = err // half a base cannot be made whole
	}
	return outcome.Ended, err
}

func (v *View) guards(path string) bool {
	_, pinned := v.survey.Pins[path]
	_, hidden := v.survey.Hides[path]
	return pinned || hidden
}

// intact asks the kernel, since a file that the host has replaced twice may
// well have its old inode number again.
func (v *View) intact() bool {
	ids, err := v.config.MountIDs()
	return err == nil && !slices.ContainsFunc(v.have, func(m *mounts.Mount) bool { return !ids[m.ID] })
}
