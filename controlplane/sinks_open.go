package controlplane

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"net/netip"
	"slices"
	"time"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/controlplane/mail"
	"hutch.dev/hutch/controlplane/sink"
	"hutch.dev/hutch/controlplane/vault"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/outbound"
)

// MailConfig says how mail is sent.
type MailConfig struct {
	// Mailer is nil if the installation sends none.
	Mailer mail.Mailer
}

func sinkLabel(row db.Sink) string { return "sink " + row.ID + " " + row.Kind }

func sealSink(keys *vault.Org, row *db.Sink, config sink.Config) {
	row.Address, row.Sealed = config.Address(row.Kind, row.ID), keys.Seal(sinkLabel(*row), config.Encode())
}

func unsealSink(keys *vault.Org, row db.Sink) (sink.Config, error) {
	encoded, err := keys.Open(sinkLabel(row), row.Sealed)
	if err != nil {
		return sink.Config{}, err
	}
	return sink.Decode(encoded)
}

// sinkGuard returns the judge of a sink's addresses. A sink is the whole org's, so no project's grant counts.
func (p *Plane) sinkGuard(ctx context.Context, orgID string) (func(netip.Addr) error, error) {
	policy, err := p.orgPolicy(ctx, orgID, latest)
	network := p.config.Outbound
	network.SetFleet(p.fleet.Addresses())
	return func(addr netip.Addr) error { return network.Check(addr, policy.grantsTo("")) }, err
}

// resolvePatience bounds the look at a new sink's address.
const resolvePatience = 5 * time.Second

// admitSink refuses a destination that is known not to work. Every connection is judged again.
func (p *Plane) admitSink(ctx context.Context, row db.Sink, config sink.Config) error {
	if row.Kind == sink.Email {
		return p.admitRecipients(ctx, row.OrgID, config.To)
	}
	host, port := config.Host()
	judge, err := p.sinkGuard(ctx, row.OrgID)
	if err != nil || host == "" {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, resolvePatience)
	defer cancel()
	_, err = p.config.Outbound.Resolve(ctx, host, port, judge)
	if e, ok := errors.AsType[*outbound.Forbidden](err); ok {
		refusal := fault.New(fault.SinkFailed, "%s is closed to the org: %v", host, e).Remedy("Use a public address.").On("url")
		if e.Class.Grantable() {
			refusal.Remediation = "Use a public address, or have the operator grant this one to the org."
		}
		return refusal
	} else if e, ok := errors.AsType[*net.DNSError](err); ok && e.IsNotFound {
		return fault.New(fault.SinkFailed, "there is no host named %s", host).Remedy("Check how the URL is spelt.").On("url")
	}
	return nil
}

func (p *Plane) admitRecipients(ctx context.Context, orgID string, to []string) error {
	if p.config.Mail.Mailer == nil {
		return fault.New(fault.SinkFailed, sink.NoMailer).Because("Hutch was started without one.").
			Remedy("Use a webhook or Slack, or have the operator give `hutch serve` --smtp and --mail-from.")
	}
	members, _, err := p.recipients(ctx, orgID, to)
	for _, address := range to {
		if err == nil && !slices.Contains(members, address) {
			return invalid("%s is not a member of the org", address).Because("Hutch sends mail only to an org's members.").Remedy("Name members, or nobody for all who decide on approvals.").On("to")
		}
	}
	return err
}

// recipients returns those of to who are members or, if it is empty, the members who decide on approvals.
// Confined has, for those who don't reach every project, the ones whose records they may get.
func (p *Plane) recipients(ctx context.Context, orgID string, to []string) (addresses []string, confined map[string][]string, err error) {
	members, err := p.queries.ListAudience(ctx, orgID)
	_, printed := p.config.Mail.Mailer.(mail.Printer)
	confined, needs := map[string][]string{}, SandboxRead
	if to == nil {
		needs = ApprovalsDecide
	}
	for _, m := range members {
		// The operator has no address before signing up, which a script on `hutch dev` never does.
		if m.Email == "" && printed {
			m.Email = "operator@localhost"
		}
		projects, all := reach(m, needs)
		if slices.Contains(to, m.Email) || to == nil && m.Email != "" && (all || len(projects) > 0) {
			if addresses = append(addresses, m.Email); !all {
				confined[m.Email] = projects
			}
		}
	}
	return addresses[:min(len(addresses), limits.SinkRecipients)], confined, err
}

// reach returns the projects in which a member has a permission.
func reach(m db.ListAudienceRow, needs Permission) (projects []string, all bool) {
	if inOrg := permissionsOf(m.Role, m.Permissions); slices.Contains(inOrg, needs) {
		projects, all = slices.Clone(m.OpenProjects), slices.Contains(inOrg, ProjectsManage)
	}
	var added []struct {
		Project, Role string
		Permissions   []Permission
	}
	_ = json.Unmarshal(m.ProjectRoles, &added)
	for _, a := range added {
		if slices.Contains(permissionsOf(a.Role, a.Permissions), needs) {
			projects = append(projects, a.Project)
		}
	}
	return projects, all
}

// openSink returns a sink whose client's connections the caller closes.
func (p *Plane) openSink(ctx context.Context, row db.Sink) (*sink.Sink, error) {
	s := &sink.Sink{
		ID: row.ID, OrgID: row.OrgID, Name: row.Name, Kind: row.Kind, Streams: row.Streams, ConsoleURL: p.config.PublicURL, Mailer: p.config.Mail.Mailer,
		Replay: int(row.Replay), Reached: row.Reached,
	}
	keys, err := p.vault.Org(ctx, row.OrgID)
	if err == nil {
		s.Config, err = unsealSink(keys, row)
	}
	if err == nil {
		_, err = sink.ParseKind(row.Kind) // It may be a newer Hutch's.
	}
	if err == nil && row.Kind == sink.Email {
		s.Recipients, s.Confined, err = p.recipients(ctx, row.OrgID, s.To)
	}
	if err != nil {
		return nil, err
	}
	judge, err := p.sinkGuard(ctx, row.OrgID)
	s.Client = sink.NewClient(p.config.Outbound.DialContext(judge), p.config.Outbound.Roots())
	return s, err
}
