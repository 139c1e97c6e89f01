package sandboxd

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"

	"github.com/umwelt-dev/umwelt/policy"
)

// widenAsConfigured applies what the user has saved, by the same path as
// anything else. An entry that cannot apply today leaves the sandbox narrower
// and is a warning, except for egress, where it is the layers that are missing.
func (r *run) widenAsConfigured(ctx context.Context) error {
	if err := r.grantAsConfigured(ctx); err != nil {
		return err
	}
	for _, port := range r.config.Project.Expose {
		r.applySaved(ctx, exposeRequest(r, int(port), byConfig))
	}

	rules, credentials := slices.Concat(r.config.User.Egress.Allow, r.config.Project.Egress), r.config.Project.Credentials
	for _, rule := range rules {
		r.applySaved(ctx, egressRequest(r, []string{rule.String()}, "", byConfig))
	}
	for _, name := range credentials {
		r.applySaved(ctx, egressRequest(r, nil, name, byConfig))
	}
	// gatewayd starts last, and so is sent the rules once.
	if len(rules)+len(credentials) > 0 && r.config.Floor.AllowEgress {
		if err := r.egressReady(ctx); err != nil {
			return fmt.Errorf("this project is configured for egress, but %w", err)
		}
	}
	return nil
}

func (r *run) grantAsConfigured(ctx context.Context) error {
	failed := r.view.Gather(func() {
		for _, grant := range r.config.Project.Grants {
			r.applySaved(ctx, r.d.grantRequest(r, grant.Path, grant.Mode, byConfig))
		}
	})
	state := r.view.State() // only now with the grants' own pins
	for _, w := range r.wall.all() {
		if err := failed[w.share]; err != nil {
			r.wall.take(w)
			r.news.warn(r.failedToApply(w, err).Error())
		} else if err := state.CheckGrant(w.share.Path, w.share.Mode); err != nil {
			r.news.warn(err.Error())
			_, _ = r.withdraw(w, cause(err)) // a failure ends the run
		}
	}
	return r.checkRestrictions()
}

func (r *run) applySaved(ctx context.Context, req request) {
	req.by, req.run = byConfig, r
	if err := r.trySaved(ctx, req); err != nil {
		r.news.warn(err.Error())
	}
}

func (r *run) trySaved(ctx context.Context, req request) error {
	p, err := r.d.propose(req)
	if err != nil {
		return err
	}
	if _, ok := r.alreadyHas(req, p); ok {
		return nil
	}
	a, err := r.d.approve(ctx, req, p)
	if err != nil {
		return err
	}
	a.Saved = true
	return r.install(ctx, &widening{approval: a, by: byConfig, say: func(string) {}}, 0)
}

// checkRestrictions refuses a start at which a saved read-only grant did not
// apply and so left its path writable.
func (r *run) checkRestrictions() error {
	access, modes := r.view.State().Access(), map[string]policy.Mode{}
	for _, grant := range r.config.Project.Grants {
		modes[grant.Path] = grant.Mode
	}
	for path, mode := range modes {
		if _, err := os.Lstat(path); !os.IsNotExist(err) && mode == policy.ReadOnly && access(path) == policy.Writable {
			standing, _ := r.news.snapshot()
			return fmt.Errorf("%q is to be read-only, but would be writable: %s", path, cmp.Or(standing...))
		}
	}
	return nil
}
