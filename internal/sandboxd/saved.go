package sandboxd

import (
	"context"
	"fmt"
	"slices"

	"github.com/umwelt-dev/umwelt/ipc"
)

// widenAsConfigured applies what the user has saved, by the same path as
// anything else. An entry that cannot apply today leaves the sandbox narrower
// and is a warning, except for egress, where it is the layers that are missing.
func (r *run) widenAsConfigured(ctx context.Context) error {
	var requests []request
	for _, grant := range r.config.Project.Grants {
		requests = append(requests, r.d.grantRequest(r, grant.Path, grant.Mode, byConfig))
	}
	for _, port := range r.config.Project.Expose {
		requests = append(requests, exposeRequest(r, int(port), byConfig))
	}
	for _, rule := range slices.Concat(r.config.User.Egress.Allow, r.config.Project.Egress) {
		requests = append(requests, egressRequest(r, []string{rule.String()}, "", byConfig))
	}
	for _, name := range r.config.Project.Credentials {
		requests = append(requests, egressRequest(r, nil, name, byConfig))
	}
	for _, req := range requests {
		if req.kind == ipc.KindEgress && r.config.Floor.AllowEgress {
			if err := r.egressReady(ctx); err != nil {
				return fmt.Errorf("this project is configured for egress, but %w", err)
			}
		}
		if err := r.applySaved(ctx, req); err != nil {
			r.news.warn(err.Error())
		}
	}
	return r.checkRestrictions()
}

func (r *run) applySaved(ctx context.Context, req request) error {
	req.by, req.run = byConfig, r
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
