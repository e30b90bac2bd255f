package web

import hutchv1 "hutch.dev/hutch/proto/hutch/v1"

// Sandboxes is a page of the sandbox list.
type Sandboxes struct {
	List *hutchv1.ListSandboxesResponse
	// Noticed are about to be deleted, whichever page they are on.
	Noticed   []*hutchv1.Sandbox
	All       bool
	CanManage bool
	NextURL   string
}

const example = `from hutch import Sandbox

with Sandbox.create() as sb:
    print(sb.exec("uname -a").stdout)`
