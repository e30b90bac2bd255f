package controlplane

import (
	"cmp"
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/rpcerr"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// matchRequest is what both calls with a filter have.
type matchRequest interface {
	GetMetadata() map[string]string
	GetPageSize() int32
	GetPageToken() string
}

// TerminateSandboxes terminates a page of those that have some metadata. One that is terminating is among them, so that a repeat tells how its save went.
func (p *Plane) TerminateSandboxes(ctx context.Context, who Actor, req *hutchv1.TerminateSandboxesRequest) (*hutchv1.SandboxOutcomes, error) {
	return p.forMatching(ctx, who, "sandbox.terminate", req, without(States, []string{stateTerminated}), func(id string) (*hutchv1.Sandbox, error) {
		one := &hutchv1.TerminateSandboxRequest{SandboxId: id, Discard: req.Discard}
		return p.TerminateSandbox(WithCall(ctx, one), who, one)
	})
}

// PauseSandboxes pauses a page of those that have some metadata.
func (p *Plane) PauseSandboxes(ctx context.Context, who Actor, req *hutchv1.PauseSandboxesRequest) (*hutchv1.SandboxOutcomes, error) {
	states := []string{stateStarting, stateRunning, statePausing, stateResuming}
	return p.forMatching(ctx, who, "sandbox.pause", req, states, func(id string) (*hutchv1.Sandbox, error) {
		one := &hutchv1.PauseSandboxRequest{SandboxId: id, Memory: req.Memory, WaitStored: req.WaitStored}
		return p.PauseSandbox(WithCall(ctx, one), who, one)
	})
}

// forMatching finds the sandboxes in one action, and has do make another of each.
// Those are as if they had been asked for one by one, so an approval given to either holds for both.
func (p *Plane) forMatching(ctx context.Context, who Actor, name string, req matchRequest, states []string,
	do func(id string) (*hutchv1.Sandbox, error),
) (*hutchv1.SandboxOutcomes, error) {
	page, invalidPage := parsePage(req.GetPageSize(), req.GetPageToken())
	var rows []db.Sandbox
	err := p.perform(ctx, who, action{
		name: "sandbox.list", needs: SandboxManage, stops: true,
		inputs: details{"metadata": req.GetMetadata(), "for": name}, invalid: cmp.Or(checkFilter(req.GetMetadata()), invalidPage),
		act: func(ctx context.Context, results details) (err error) {
			ctx, cancel := detached(ctx)
			defer cancel()
			rows, err = db.New(planned{p.pool}).ListSandboxes(ctx, db.ListSandboxesParams{
				OrgID: who.orgID, Project: who.project, States: states, Metadata: labels(req.GetMetadata()),
				BeforeTime: page.beforeTime, BeforeID: page.beforeID, PageSize: page.size + 1,
			})
			results["matched"] = min(len(rows), int(page.size))
			return err
		},
	})
	if err != nil {
		return nil, err
	}
	res := &hutchv1.SandboxOutcomes{}
	rows, res.NextPageToken = cutPage(page, rows, func(s db.Sandbox) (time.Time, string) { return s.CreatedAt, s.ID })
	var group errgroup.Group
	group.SetLimit(limits.MatchingAtOnce)
	for _, row := range rows {
		outcome := &hutchv1.SandboxOutcome{SandboxId: row.ID}
		res.Outcomes = append(res.Outcomes, outcome)
		group.Go(func() (err error) {
			if ctx.Err() != nil {
				return fault.New(fault.Canceled, "the call was cut short")
			} else if outcome.Sandbox, err = do(row.ID); err == nil {
				return nil
			}
			e := fault.From(err)
			if outcome.Sandbox, outcome.Error = nil, rpcerr.Info(rpcerr.Encode(e, RequestID(ctx))); e.Code.Describe().Retryable() && ctx.Err() == nil {
				p.config.Log.ErrorContext(ctx, e.Message, "sandbox", row.ID, "code", e.Code, "error", e.Unwrap())
			}
			return nil
		})
	}
	return answer(res, group.Wait())
}

func checkFilter(metadata map[string]string) error {
	if len(metadata) == 0 {
		return invalid("the metadata filter is empty").On("metadata").
			Because("It would match every sandbox of the project.").Remedy("Name one label at least, or give the sandboxes' ids.")
	}
	return checkMetadata(metadata)
}
