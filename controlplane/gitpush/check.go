package gitpush

import (
	"net/url"
	"strings"

	"hutch.dev/hutch/internal/fault"
)

const (
	maxRemote = 2048
	maxBranch = 255
)

// Check returns the URL of remote, if it and the branches can be pushed to. Either branch may be empty.
// No error quotes remote, as a password can be anywhere in one that is malformed.
func Check(remote, branch, base string) (*url.URL, error) {
	u, err := url.Parse(remote)
	switch {
	case err != nil || len(remote) > maxRemote || strings.ContainsFunc(remote, blank) ||
		u.Scheme != "https" && u.Scheme != "http" || u.Hostname() == "" || u.Host[0] == '-':
		return nil, fault.New(fault.InvalidArgument, "the git remote is not an https or http URL of at most %d bytes", maxRemote).
			Remedy("Write it like https://github.com/OWNER/REPOSITORY.git. No other transport is offered.")
	case u.User != nil:
		return nil, fault.New(fault.InvalidArgument, "the git remote has a user or a password in it").
			Remedy("Put the token, or USER:PASSWORD, in a secret, and name that.")
	case strings.ContainsAny(remote, "?#"):
		return nil, fault.New(fault.InvalidArgument, "the git remote has a query or a fragment")
	}
	for _, name := range []string{branch, base} {
		if name != "" && !validBranch(name) {
			return nil, fault.New(fault.InvalidArgument, "%.100q can't be the name of a git branch", name).
				Remedy("Use one of at most %d bytes that `git check-ref-format --branch` takes.", maxBranch)
		}
	}
	if branch != "" && branch == base {
		return nil, fault.New(fault.InvalidArgument, "the branch %q is its own base", branch).Remedy(ownBranch)
	}
	return u, nil
}

const ownBranch = "Push to a branch of its own, and merge that."

func blank(r rune) bool { return r <= ' ' || r == 0x7f }

// validBranch follows git-check-ref-format(1).
func validBranch(name string) bool {
	for part := range strings.SplitSeq(name, "/") {
		if part == "" || part[0] == '.' || strings.HasSuffix(part, ".lock") {
			return false
		}
	}
	return len(name) <= maxBranch && name[0] != '-' && name != "@" && name != "HEAD" && !strings.HasSuffix(name, ".") &&
		!strings.Contains(name, "..") && !strings.Contains(name, "@{") &&
		!strings.ContainsAny(name, `~^:?*[\`) && !strings.ContainsFunc(name, blank)
}
