package sandboxd

import (
	"context"
	"fmt"
	"slices"

	"github.com/umwelt-dev/umwelt/internal/fsview"
	"github.com/umwelt-dev/umwelt/internal/project"
	"github.com/umwelt-dev/umwelt/ipc"
	"github.com/umwelt-dev/umwelt/policy"
)

func (s *session) grant(ctx context.Context, call *ipc.Call, req ipc.GrantRequest) (ipc.Widening, error) {
	return s.widen(ctx, call, func(r *run) request {
		grant := s.grantRequest(r, req.Path, policy.Mode(req.Writable), s.role)
		grant.Terms = req.Terms
		return grant
	})
}

func (d *daemon) grantRequest(r *run, asked string, mode policy.Mode, by ipc.Role) request {
	return request{kind: ipc.KindGrant, asked: fmt.Sprintf("grant %s %q", mode, asked), check: func(config project.Config) (proposal, error) {
		share, err := d.checkGrant(config, asked, mode, by)
		if err == nil && r != nil {
			err = r.view.State().CheckGrant(share.Path, share.Mode)
		}
		if err != nil {
			return proposal{}, err
		}
		p := describeGrant(share)
		p.apply = func(_ context.Context, w *widening) error {
			if share.Mode == policy.ReadWrite {
				if err := d.project.RegisterWritable(share.Path); err != nil {
					return err
				}
			}
			ended, err := r.view.Add(share)
			if err != nil {
				return err
			}
			if share.Mode != mode {
				w.say("a single file is always granted read-only; ask for its directory to change it")
			}
			if len(ended) > 0 {
				w.say(endedNotice(ended))
			}
			w.share, w.undo = share, func() ([]string, error) { return r.view.Remove(share) }
			return nil
		}
		return p, nil
	}}
}

// checkGrant applies policy before it says whether the path exists, so that a
// refusal tells the agent nothing about the rest of the host.
func (d *daemon) checkGrant(config project.Config, asked string, mode policy.Mode, by ipc.Role) (*fsview.Share, error) {
	if err := policy.CheckPathText(asked); err != nil {
		return nil, fmt.Errorf("cannot grant it: %w", err)
	}
	path := policy.ExpandPath(asked, d.project.Home, d.project.Workspace)
	if by != byConfig { // an accepted path was resolved when it was accepted
		path = project.Resolve(path)
	}
	share, missing := identify(path, mode)
	if missing == nil {
		mode = share.Mode
	}
	if by == ipc.RoleRelay {
		roots := d.project.ResolveAll(config.User.Relay.GrantRoots)
		if err := policy.CheckRelayGrant(path, roots); err != nil {
			return nil, err
		}
		config.Paths.Roots = roots
	}
	if err := config.Paths.CheckGrant(path, mode); err != nil {
		return nil, err
	}
	if path == d.project.Workspace {
		return nil, fmt.Errorf("cannot grant %q: it is the workspace, which the sandbox has already", path)
	}
	if missing != nil {
		return nil, fmt.Errorf("cannot grant %q: %w", path, missing)
	}
	return share, nil
}

func describeGrant(share *fsview.Share) proposal {
	p := proposal{
		Widening: ipc.Widening{Path: share.Path, Writable: bool(share.Mode)},
		identity: fmt.Sprint(share.File),
		entries:  &policy.Project{Grants: []policy.Grant{{Path: share.Path, Mode: share.Mode}}},
	}
	switch {
	case share.IsFile:
		p.Summary = fmt.Sprintf("read the file %q", share.Path)
		p.detail = "The grant is read-only (ro), and follows the file when you save it."
	case share.Mode == policy.ReadWrite:
		p.Summary = fmt.Sprintf("read and write the directory %q", share.Path)
		p.detail = "The grant is read-write (rw): it could change or delete anything there, including scripts that you later run."
	default:
		p.Summary = fmt.Sprintf("read the directory %q", share.Path)
		p.detail = "The grant is read-only (ro), and covers everything below."
	}
	return p
}

// restricts reports whether w is a read-only grant of something that would be
// writable without it.
func (r *run) restricts(w *widening) bool {
	if w.share == nil || w.share.Mode == policy.ReadWrite {
		return false
	}
	view := r.view.State().View
	view.Shares = slices.DeleteFunc(view.Shares, func(s policy.Share) bool { return s == w.share.Share }) // an agent's twin too
	return view.Access()(w.share.Path) == policy.Writable
}

// shareVanished closes the grant whose directory has gone from the host.
func (r *run) shareVanished(share *fsview.Share) {
	for _, w := range r.wall.all() {
		if w.share == share {
			go r.lapse(w, "its directory was moved or removed on the host")
		}
	}
}
