package sandboxd

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/umwelt-dev/umwelt/internal/egress"
	"github.com/umwelt-dev/umwelt/internal/secret"
	"github.com/umwelt-dev/umwelt/ipc"
	"github.com/umwelt-dev/umwelt/policy"
)

// credentials is the state of a run's credentials and of their tokens.
type credentials struct {
	mu     sync.Mutex
	active map[string]activeCredential
	// faults says why a secret could not be read when last tried.
	faults    map[string]string
	leases    map[ipc.Lease]func()
	lastLease ipc.Lease
}

type activeCredential struct {
	policy.Credential
	// stop returns when the secret is no longer being refreshed.
	stop func()
}

func newCredentials() *credentials {
	return &credentials{active: map[string]activeCredential{}, faults: map[string]string{}, leases: map[ipc.Lease]func(){}}
}

// readSecret reads a secret and makes it known to redaction before any use.
func (r *run) readSecret(ctx context.Context, name string, c policy.Credential) (string, error) {
	source := secret.Source{Command: c.Command}
	if c.File != "" {
		source.File = c.File.Expand(r.d.project.Home)
	}
	finder := r.config.Finder
	finder.Untrusted = slices.Clone(finder.Untrusted)
	for _, w := range r.wall.infos() {
		if w.Writable {
			finder.Untrusted = append(finder.Untrusted, w.Path)
		}
	}
	value, err := source.Read(ctx, finder)
	if err == nil {
		err = r.d.secrets.Add(name, value)
	}

	r.credentials.mu.Lock()
	defer r.credentials.mu.Unlock()
	delete(r.credentials.faults, name)
	if err != nil {
		r.credentials.faults[name] = cause(err)
		return "", fmt.Errorf("the credential %q is disabled: %w", name, err)
	}
	return value, nil
}

// learnSecrets reads the secrets that are in files, so that a copy in the
// workspace is redacted even while its credential is not in use. A command is
// run only when its credential is: it may prompt the person.
func (r *run) learnSecrets(ctx context.Context) {
	for name, c := range r.config.User.Credentials {
		if c.File != "" {
			_, _ = r.readSecret(ctx, name, c) // status shows the fault
		}
	}
}

// audiencesWith returns the audiences that would be active with one more
// credential, or why it cannot join them.
func (cs *credentials) audiencesWith(name string, c policy.Credential) (policy.Rules, error) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	audiences := slices.Clone(c.Allow)
	for other, active := range cs.active {
		if name != "" && other != name && active.Env == c.Env {
			return nil, fmt.Errorf("cannot use the credential %q beside %q: both put their token in %s\nhint: revoke the other first", name, other, c.Env)
		}
		audiences = append(audiences, active.Allow...)
	}
	return audiences, nil
}

// activate needs wall.moving.
func (r *run) activate(ctx context.Context, w *widening, c policy.Credential) error {
	name := w.Credential
	use := func(value string) error {
		return r.gateway.Activate(egress.Credential{
			Name: name, Audience: c.Allow, Header: c.Header, Prefix: c.Prefix, TTL: time.Duration(c.TTL),
			RequestsPerMinute: c.RequestsPerMinute, MaxRequest: int64(c.MaxRequest), Secret: []byte(value),
		})
	}
	value, err := r.readSecret(ctx, name, c)
	if err == nil {
		err = use(value)
	}
	if err != nil {
		return err
	}
	r.credentials.forget(name)

	refreshing, cancel := context.WithCancel(r.ctx)
	var refresher sync.WaitGroup
	refresher.Go(func() {
		read := func(ctx context.Context) (string, error) { return r.readSecret(ctx, name, c) }
		secret.Refresh(refreshing, value, read, func(value string, err error) {
			if err == nil {
				err = use(value)
			}
			if err != nil {
				r.gateway.Deactivate(name)
				r.news.post("%v", err)
			}
		})
	})
	w.say(fmt.Sprintf("commands started from now on find a token for it in $%s; the gateway swaps that for the secret in the %s header", c.Env, c.Header))
	w.release = func() { r.credentials.forget(name) }

	r.credentials.mu.Lock()
	defer r.credentials.mu.Unlock()
	r.credentials.active[name] = activeCredential{c, func() {
		cancel()
		refresher.Wait()
	}}
	return nil
}

// forget stops refreshing a credential.
func (cs *credentials) forget(name string) {
	cs.mu.Lock()
	active, ok := cs.active[name]
	delete(cs.active, name)
	cs.mu.Unlock()
	if ok {
		active.stop()
	}
}

// deactivateIfUnused needs wall.moving.
func (r *run) deactivateIfUnused(name string) {
	if name != "" && !slices.ContainsFunc(r.wall.infos(), func(w ipc.Widening) bool { return w.Credential == name }) {
		r.credentials.forget(name)
		r.gateway.Deactivate(name)
	}
}

// lend mints one command's tokens.
func (r *run) lend() ipc.Loan {
	if r.gateway == nil {
		return ipc.Loan{}
	}
	tokens, revoke := r.gateway.Mint()
	if len(tokens) == 0 {
		return ipc.Loan{}
	}
	cs := r.credentials
	cs.mu.Lock()
	defer cs.mu.Unlock()
	cs.lastLease++
	loan := ipc.Loan{Env: map[string]string{}, Lease: cs.lastLease}
	cs.leases[loan.Lease] = revoke
	for name, active := range cs.active {
		if token, ok := tokens[name]; ok {
			loan.Env[active.Env] = token
		}
	}
	return loan
}

// reclaim revokes a loan's tokens, if that has not been done.
func (cs *credentials) reclaim(lease ipc.Lease) {
	cs.mu.Lock()
	revoke := cs.leases[lease]
	delete(cs.leases, lease)
	cs.mu.Unlock()
	if revoke != nil {
		revoke()
	}
}

// offers describes the credentials that the user has defined.
func (cs *credentials) offers(defined map[string]policy.Credential) []ipc.CredentialOffer {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	offers := []ipc.CredentialOffer{}
	for _, name := range slices.Sorted(maps.Keys(defined)) {
		_, active := cs.active[name]
		offers = append(offers, ipc.CredentialOffer{
			Name: name, Env: defined[name].Env, Audience: ruleTexts(defined[name].Allow),
			Active: active && cs.faults[name] == "", Fault: cs.faults[name],
		})
	}
	return offers
}
