package controlplane

import (
	"cmp"
	"context"
	"io"
	"time"

	"hutch.dev/hutch/controlplane/fleet"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/usage"
	nodev1 "hutch.dev/hutch/proto/hutch/node/v1"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// Meter is the part of Billing that keeps usage.
type Meter interface {
	Record(ctx context.Context, node string, report *nodev1.UsageReport) error
	Usage(ctx context.Context, q usage.Query) (*hutchv1.Usage, error)
}

// storeUsage stores all that a node has so far. The node forgets it only once it is committed.
func (p *Plane) storeUsage(ctx context.Context, node *fleet.Node) error {
	report, err := node.ReadUsage(ctx, nil)
	for left := limits.UsageWindows; left > 0 && err == nil && len(report.Windows) > 0; left -= limits.UsageReport {
		if len(report.Windows) < limits.UsageReport {
			left = 0
		}
		report.Windows = report.Windows[:min(len(report.Windows), limits.UsageReport)]
		storing, cancel := detached(ctx)
		err = p.billing.Record(storing, node.Name, report)
		if cancel(); err == nil {
			report, err = node.ReadUsage(ctx, report.Mark)
		}
	}
	return err
}

// storeLastUsage comes before an org's sandboxes are forgotten, after which their usage would be nobody's.
func (p *Plane) storeLastUsage(ctx context.Context, orgID string) error {
	names, err := p.queries.ListRecentNodes(ctx, orgID)
	for _, name := range names {
		node, failure := p.fleet.Node(name)
		if failure == nil && p.billing != nil {
			failure = p.storeUsage(ctx, node)
		}
		err = cmp.Or(err, failure)
	}
	return err
}

// GetUsage reports what a project, or the whole org, has used.
func (p *Plane) GetUsage(ctx context.Context, who Actor, req *hutchv1.GetUsageRequest) (report *hutchv1.Usage, err error) {
	rows := cmp.Or(req.MaxRows, limits.DefaultUsageRows)
	a := action{name: "usage.get", invalid: checkRange("max_rows", rows, 1, limits.UsageRows)}
	err = p.onUsage(ctx, who, a, req, func(ctx context.Context, q usage.Query) (err error) {
		q.MaxRows = int(rows)
		report, err = p.readUsage(ctx, q)
		return err
	})
	return answer(report, err)
}

// ExportUsage writes all of a report's rows as CSV.
func (p *Plane) ExportUsage(ctx context.Context, who Actor, req *hutchv1.GetUsageRequest, out io.Writer) error {
	return p.onUsage(ctx, who, action{name: "usage.export"}, req, func(ctx context.Context, q usage.Query) error {
		// The rows stay in memory for as long as the caller takes.
		done, err := p.usageExports.Take(ctx, q.OrgID)
		if err != nil {
			return err
		}
		defer done()
		q.MaxRows = limits.UsageCSVRows
		report, err := p.readUsage(ctx, q)
		if err != nil {
			return err
		} else if report.Rest != nil {
			return fault.New(fault.LimitExceeded, "the file would have more than %d rows", limits.UsageCSVRows).Remedy("Ask for fewer days, or fewer groups.")
		}
		return usage.WriteCSV(out, q, report)
	})
}

// GetUsageTotals reports all that the org has ever used, by project.
func (p *Plane) GetUsageTotals(ctx context.Context, who Actor) (report *hutchv1.Usage, err error) {
	a := action{name: "usage.metrics"}
	err = p.onUsage(ctx, who, a, &hutchv1.GetUsageRequest{AllProjects: true}, func(ctx context.Context, q usage.Query) (err error) {
		q.From, q.Groups, q.MaxRows = time.Unix(0, 0), []string{usage.Project}, limits.UsageRows
		report, err = p.readUsage(ctx, q)
		return err
	})
	return answer(report, err)
}

func (p *Plane) onUsage(ctx context.Context, who Actor, a action, req *hutchv1.GetUsageRequest, act func(context.Context, usage.Query) error) error {
	q, invalidQuery := usage.Parse(req, time.Now())
	var elsewhere error
	if a.needs, a.ofOrg, q.Project = BillingRead, true, normalName(req.Project); !req.AllProjects {
		who, elsewhere = p.inProject(ctx, who, req.Project)
		a.needs, a.ofOrg, q.Project = SandboxRead, false, who.project
	}
	a.invalid = cmp.Or(a.invalid, elsewhere, invalidQuery, checkMetadata(req.Metadata), checkText("the label", q.Label, limits.Name),
		checkText("project", q.Project, limits.Name), checkText("key_id", q.KeyID, limits.Name), checkText("sandbox_id", q.SandboxID, limits.Name))
	q.OrgID, a.inputs = who.orgID, details{"from": q.From.Format(time.DateOnly), "to": q.To.Format(time.DateOnly), "project": q.Project}
	a.act = func(ctx context.Context, _ details) error { return act(ctx, q) }
	return p.perform(ctx, who, a)
}

// readUsage lets an org have one report made at a time, as one can take the database seconds.
func (p *Plane) readUsage(ctx context.Context, q usage.Query) (*hutchv1.Usage, error) {
	if p.billing == nil {
		return nil, fault.New(fault.Internal, "this replica keeps no usage")
	}
	done, err := p.usageReports.Take(ctx, q.OrgID)
	if err != nil {
		return nil, err
	}
	defer done()
	ctx, cancel := detached(ctx)
	defer cancel()
	return p.billing.Usage(ctx, q)
}
