// Package gitpush pushes a workspace's tree to a git remote, as one commit, over smart HTTP.
//
// It runs no program, and writes no file. The commit is made of the tree's files alone, so nothing in a guest's .git is
// ever read or obeyed.
package gitpush

import (
	"context"
	"net/http"
	"time"

	"hutch.dev/hutch/controlplane/workspace"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/secret"
)

// Target says where a push goes.
type Target struct {
	// Base is the branch that a new one starts from. The default is main, else master, else none.
	Remote, Branch, Base string
	// Login is empty, a token, or USER:PASSWORD.
	Login secret.String
}

// Push adds a commit with t's files to the branch, and returns its id. It never forces. Transport decides which
// addresses can be reached, and only ctx bounds how long the remote can take.
func Push(ctx context.Context, transport http.RoundTripper, to Target, t *workspace.Tree, message string, at time.Time) (commit string, err error) {
	address, err := Check(to.Remote, to.Branch, to.Base)
	switch {
	case err != nil:
		return "", err
	case to.Branch == "":
		return "", fault.New(fault.InvalidArgument, "a push needs a branch")
	case to.Login.Reveal() != "" && address.Scheme != "https":
		return "", fault.New(fault.InvalidArgument, "a secret is sent only to an https remote")
	}
	r := &remote{transport, address, to.Login}
	advertised, err := r.discover(ctx, to.Branch, to.Base, "main", "master")
	if err != nil {
		return "", err
	}
	parent, err := to.parent(advertised.tips)
	if err != nil {
		return "", err
	}
	all, tip, err := prepare(ctx, t, parent, message, at)
	if err != nil {
		return "", err
	} else if err := r.update(ctx, advertised, to.Branch, tip, all.writePack); err != nil {
		return "", err
	}
	return tip.String(), nil
}

func (to Target) parent(tips map[string]id) (id, error) {
	base := to.Base
	for _, usual := range []string{"main", "master"} {
		if _, ok := tips[usual]; ok && base == "" {
			base = usual
		}
	}
	if base == to.Branch {
		return id{}, fault.New(fault.PushRefused, "the branch %q is the remote's base", base).
			Because("Hutch never pushes to the branch that others start from.").Remedy(ownBranch)
	} else if tip, ok := tips[to.Branch]; ok {
		return tip, nil
	} else if tip, ok := tips[base]; ok || base == "" {
		return tip, nil
	}
	return id{}, fault.New(fault.PushRefused, "the remote has no branch %q to start from", base)
}
