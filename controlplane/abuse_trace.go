package controlplane

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/idna"
	"google.golang.org/protobuf/types/known/timestamppb"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/netrecord"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// noteDialled keeps where a node's records have led, apart from the sandbox's own list, which forgets.
func noteDialled(ctx context.Context, q *db.Queries, records []netrecord.Record) error {
	var dials []details
	for _, r := range records {
		for _, address := range r.Dialled {
			// One that is open is recorded again whenever bytes have passed.
			dials = append(dials, details{"sandbox_id": r.SandboxID, "host": r.Host, "address": address, "port": r.Port, "first_at": r.StartedAt, "last_at": cmp.Or(r.EndedAt, time.Now())})
		}
	}
	if len(dials) == 0 {
		return nil
	}
	encoded, _ := json.Marshal(dials)
	return q.NoteDialled(ctx, encoded)
}

// defanged undoes what reports do to keep an address from being a link.
var defanged = strings.NewReplacer("[.]", ".", "(.)", ".", "[:]", ":", "[://]", "://")

// parseTarget returns a host as records spell it, and a port or zero.
func parseTarget(text string) (host string, port int32, err error) {
	if err := checkRequired("the target", text, 4*limits.KiB); err != nil {
		return "", 0, err
	}
	text = defanged.Replace(text)
	if addr, err := netip.ParseAddr(text); err == nil {
		return addr.Unmap().String(), 0, nil
	} else if before, rest, found := strings.Cut(text, "://"); found && !strings.ContainsAny(before, "/?#") {
		text = rest
	}
	text = text[:strings.IndexAny(text+"/", "/?#")]
	wrong := invalid("%.100q is no URL, name or address", text).On("the target").Remedy("Give a preview's URL, or a destination such as example.com, 203.0.113.7:22 or [2001:db8::1]:443.")
	u, err := url.Parse("//" + text)
	if err != nil || u.Hostname() == "" {
		return "", 0, wrong
	}
	number, err := strconv.ParseUint(cmp.Or(u.Port(), "0"), 10, 16)
	if err != nil {
		return "", 0, wrong
	} else if addr, err := netip.ParseAddr(u.Hostname()); err == nil {
		return addr.Unmap().String(), int32(number), nil
	}
	host, err = idna.Punycode.ToASCII(strings.ToLower(strings.TrimSuffix(u.Hostname(), ".")))
	if err != nil || checkText("", host, limits.KiB) != nil {
		return "", 0, wrong
	}
	return host, int32(number), nil
}

// TraceReport finds who was behind a preview, or who dialled a destination.
func (p *Plane) TraceReport(ctx context.Context, who Actor, req *hutchv1.TraceReportRequest) (*hutchv1.TraceReportResponse, error) {
	host, port, invalidTarget := parseTarget(strings.TrimSpace(req.Target))
	// Not the whole target: a preview's URL may have a link's token.
	a := action{name: "operator.trace", needs: Operate, inputs: details{"host": host, "port": port}}
	a.invalid = cmp.Or(invalidTarget, checkRange("within_seconds", req.WithinSeconds, 0, limits.TraceSeconds))
	since, until := time.Time{}, endOfTime
	if req.At != nil && !req.At.IsValid() {
		a.invalid = invalid("the time is out of range").On("the time")
	} else if req.At != nil {
		within := time.Duration(cmp.Or(req.WithinSeconds, limits.DefaultTraceSeconds)) * time.Second
		since, until, a.inputs["at"] = req.At.AsTime().Add(-within), req.At.AsTime().Add(within), req.At.AsTime()
	} else if req.WithinSeconds != 0 {
		since = time.Now().Add(-time.Duration(req.WithinSeconds) * time.Second)
	}
	res := &hutchv1.TraceReportResponse{}
	a.act = func(ctx context.Context, results details) (err error) {
		ctx, cancel := detached(ctx)
		defer cancel()
		if label, ok := p.previews.domain.Label(host); ok && label != "" {
			res.Sightings, err = p.tracePreview(ctx, db.TracePreviewParams{Label: label, Since: since, Until: until, Most: limits.Sightings + 1})
		} else {
			res.Sightings, err = p.traceDestination(ctx, db.TraceDestinationParams{Host: host, Port: port, Since: since, Until: until, Most: limits.Sightings + 1})
		}
		if res.Truncated = len(res.Sightings) > limits.Sightings; res.Truncated {
			res.Sightings = res.Sightings[:limits.Sightings]
		}
		results["sightings"] = len(res.Sightings)
		return err
	}
	return answer(res, p.perform(ctx, who, a))
}

func (p *Plane) tracePreview(ctx context.Context, params db.TracePreviewParams) (found []*hutchv1.Sighting, err error) {
	rows, err := p.queries.TracePreview(ctx, params)
	if port, id, ok := ParseLabel(params.Label); ok && err == nil && len(rows) == 0 {
		label := params.Label
		params.Label = fmt.Sprint(EveryPort, "-", id)
		rows, err = p.queries.TracePreview(ctx, params)
		for i := range rows {
			rows[i].Exposure.Label, rows[i].Exposure.Port = label, port
		}
	}
	for _, row := range rows {
		e := row.Exposure
		found = append(found, &hutchv1.Sighting{
			OrgId: e.OrgID, OrgName: row.OrgName, SandboxId: e.SandboxID, CredentialId: e.CredentialID, Email: row.Email,
			Host: e.Label, Port: e.Port, FirstAt: timestamppb.New(e.FirstAt), LastAt: timestamp(cmp.Or(e.LastAt, row.EndedAt)),
		})
	}
	return found, err
}

func (p *Plane) traceDestination(ctx context.Context, params db.TraceDestinationParams) (found []*hutchv1.Sighting, err error) {
	rows, err := p.queries.TraceDestination(ctx, params)
	for _, row := range rows {
		found = append(found, &hutchv1.Sighting{
			OrgId: row.OrgID, OrgName: row.OrgName, SandboxId: row.SandboxID, CredentialId: row.CredentialID, Email: row.Email,
			Host: row.Host, Address: row.Address, Port: row.Port, FirstAt: timestamppb.New(row.FirstAt), LastAt: timestamppb.New(row.LastAt),
		})
	}
	return found, err
}
