package controlplane

import (
	"context"

	"hutch.dev/hutch/controlplane/db"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// GetMetrics returns what a sandbox has used lately. Only its node keeps that.
func (p *Plane) GetMetrics(ctx context.Context, who Actor, req *hutchv1.GetMetricsRequest) (*hutchv1.Metrics, error) {
	var row db.Sandbox
	res := &hutchv1.Metrics{Note: "It has ended, and its samples with it."}
	a := action{name: "sandbox.metrics", needs: SandboxRead, sandbox: req.SandboxId, act: func(ctx context.Context, _ details) error {
		if !live(row) {
			return nil
		} else if row.LostAt != nil {
			res.Note = "It is lost, and only its node has its samples."
			return nil
		}
		node, err := p.fleet.Node(row.Node)
		if err == nil {
			res, err = node.Metrics(ctx, row.ID)
		}
		switch {
		case row.State == statePaused && len(res.GetSamples()) == 0:
			res, err = &hutchv1.Metrics{Note: "It is paused, and uses no CPU or network."}, nil
		case err == nil && len(res.Samples) == 0 && res.Note == "":
			res.Note = "Its node has taken none yet."
		}
		return err
	}}
	err := p.perform(ctx, who, p.repeatable(ctx, onSandbox(a, &row, getSandbox(who, req.SandboxId))))
	return answer(res, err)
}
