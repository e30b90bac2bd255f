package controlplane

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"hutch.dev/hutch/controlplane/db"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

const extrasVersion = 1

// Extras are the settings of a sandbox that only another protocol's clients give. Its forks have the same.
type Extras struct {
	Version int `json:"version"`
	// FilesOnTimeout means that the pause at its timeout keeps no memory.
	FilesOnTimeout bool `json:"files_on_timeout,omitempty"`
	// LeastTimeout, if set, gives each run after a pause a whole timeout, of these seconds at least. It is dropped if its creator could not set that.
	LeastTimeout int32 `json:"least_timeout,omitempty"`
	// Ports, if set, opens every port without an Expose.
	Ports *AllPorts `json:"ports,omitempty"`
	// Egress is only for the create: the sandbox's rules and loans keep what comes of it.
	Egress Egress `json:"-"`
	// Said is what the door gives back when it describes the sandbox. Nothing is decided by it, and it has no secret.
	Said json.RawMessage `json:"said,omitempty"`
	// HelperOf is the id of the volume whose files it is there to reach.
	HelperOf string `json:"helper_of,omitempty"`
	// Holders have been given its lasting passes, the latest last.
	Holders []passHolder `json:"holders,omitempty"`
}

func extrasOf(column []byte) (e Extras, err error) {
	if column == nil {
		return e, nil
	} else if err = json.Unmarshal(column, &e); err == nil && e.Version != extrasVersion {
		err = fmt.Errorf("a sandbox's extras have the version %d", e.Version)
	}
	return e, err
}

func (e Extras) encode() []byte {
	e.Version = extrasVersion
	encoded, _ := json.Marshal(e)
	return encoded
}

// forkExtras are a parent's, whose passes are no use in a fork.
func forkExtras(column []byte) []byte {
	e, err := extrasOf(column)
	if column == nil || err != nil {
		return column
	}
	if e.Holders = nil; e.Ports != nil {
		e.Ports.Insist, e.Ports.Passed = false, nil
	}
	return e.encode()
}

// changeExtras is for a transaction that has locked the row.
func changeExtras(ctx context.Context, q *db.Queries, row *db.Sandbox, change func(*Extras)) error {
	e, err := extrasOf(row.Extras)
	if err != nil {
		return err
	}
	change(&e)
	*row, err = q.SetSandboxExtras(ctx, db.SetSandboxExtrasParams{OrgID: row.OrgID, ID: row.ID, Extras: e.encode()})
	return err
}

// Inspection is a sandbox with its extras.
type Inspection struct {
	*hutchv1.Sandbox
	Extras Extras
	// Live is false once it has ended, or its timeout has ended it.
	Live bool
	// Lost is what a call into it would fail with, if it is lost.
	Lost error

	loans []byte
}

func inspection(row db.Sandbox, err error) (*Inspection, error) {
	s := &Inspection{Live: live(row), Lost: refuseLost(row), loans: row.Loans}
	if s.Sandbox, err = sandboxMessage(row, err); err == nil {
		s.Extras, err = extrasOf(row.Extras)
	}
	return answer(s, err)
}

// InspectSandbox is GetSandbox with the extras.
func (p *Plane) InspectSandbox(ctx context.Context, who Actor, req *hutchv1.GetSandboxRequest) (*Inspection, error) {
	return inspection(p.loadSandbox(ctx, who, req.SandboxId))
}

// CreateSandboxWith is CreateSandbox with extras, and gives who its lasting passes.
func (p *Plane) CreateSandboxWith(ctx context.Context, who Actor, req *hutchv1.CreateSandboxRequest, extras Extras) (*Passes, error) {
	least, err := p.unlessHeldBack(ctx, who, &sandboxFacts{template: req.Template, metadata: req.Metadata}, who.FitTimeout(extras.LeastTimeout))
	if err != nil {
		return nil, err
	}
	extras.LeastTimeout, extras.Holders = least, []passHolder{p.holderOf(who)}
	row, err := p.createFrom(ctx, who, req, &extras)
	made, err := p.passesOf(who, row, err)
	if err == nil && made.Live && !slices.Contains(made.Extras.Holders, extras.Holders[0]) { // Another credential's request is repeated.
		return p.IssuePasses(inFlight(ctx), who, &hutchv1.GetSandboxRequest{SandboxId: row.ID})
	}
	return made, err
}
