package controlplane

import (
	"cmp"
	"context"
	"math"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/controlplane/sink"
	"hutch.dev/hutch/controlplane/vault"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/ids"
	"hutch.dev/hutch/internal/limits"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

func sinkAction(name, sinkName string) action {
	a := action{name: name, needs: AuditManage, inputs: details{"name": sinkName}}
	if !ownName.MatchString(sinkName) {
		a.invalid = invalid("a sink's name is up to 63 lower-case letters, digits and . _ -, with a letter or a digit at each end").Remedy("Name it like siem or on-call.").On("name")
	}
	return a
}

func noSink(name string) error { return fault.New(fault.SinkNotFound, "the org has no sink %s", name) }

func (p *Plane) getSink(ctx context.Context, who Actor, name string) (db.Sink, error) {
	row, err := p.queries.GetSink(ctx, db.GetSinkParams{OrgID: who.orgID, Name: name})
	return row, whenAbsent(err, noSink(name))
}

// CreateSink adds a sink, which begins with the org's next record or its oldest.
func (p *Plane) CreateSink(ctx context.Context, who Actor, req *hutchv1.CreateSinkRequest) (*hutchv1.Sink, error) {
	a, row := sinkAction("sink.create", req.Name), db.Sink{ID: ids.New(), OrgID: who.orgID, Name: req.Name}
	var config sink.Config
	var badKind, badStreams, badDestination error
	row.Kind, badKind = sink.ParseKind(req.Kind)
	row.Streams, badStreams = sink.ParseStreams(row.Kind, req.Streams)
	config, badDestination = sink.Parse(row.Kind, req.Destination)
	if a.invalid = cmp.Or(a.invalid, badKind, badStreams, badDestination); a.invalid == nil {
		a.inputs = details{"name": row.Name, "kind": row.Kind, "streams": row.Streams, "address": config.Address(row.Kind, row.ID), "from_start": req.FromStart}
	}
	a.prepare = func(ctx context.Context) error {
		keys, err := p.vault.Org(ctx, who.orgID)
		if err != nil {
			return err
		}
		sealSink(keys, &row, config)
		bounds, err := p.queries.GetSinkBounds(ctx, who.orgID)
		if row.Cursor = bounds.Last; req.FromStart {
			row.Cursor = bounds.First - 1
		}
		return cmp.Or(err, p.admitSink(ctx, row, config))
	}
	a.transact = func(ctx context.Context, q *db.Queries) error {
		if err := q.LockSinks(ctx, who.orgID); err != nil {
			return err
		}
		count, err := q.CountSinks(ctx, who.orgID)
		if err != nil {
			return err
		} else if count >= limits.Sinks {
			return fault.New(fault.LimitExceeded, "the org already has %d sinks", limits.Sinks)
		}
		row, err = q.InsertSink(ctx, db.InsertSinkParams{
			ID: row.ID, OrgID: row.OrgID, Name: row.Name, Kind: row.Kind, Streams: row.Streams, Address: row.Address, Sealed: row.Sealed, Cursor: row.Cursor,
		})
		return whenAbsent(err, fault.New(fault.NameTaken, "the org has a sink %s", req.Name).On("name"))
	}
	if err := p.perform(ctx, who, a); err != nil {
		return nil, err
	}
	return withSecret(p.sinkMessage(ctx, row), config), nil
}

// withSecret adds a webhook's signing secret, if config has a new one.
func withSecret(s *hutchv1.Sink, config sink.Config) *hutchv1.Sink {
	if s.GetKind() == sink.Webhook {
		s.Secret = config.Credential.Reveal()
	}
	return s
}

// changeSink performs an action that edits a sink's row. Whoever is delivering to it is fenced off.
func (p *Plane) changeSink(ctx context.Context, who Actor, a action, name string, edit func(*vault.Org, *db.Sink) error) (*hutchv1.Sink, error) {
	var keys *vault.Org
	var row db.Sink
	prepare := a.prepare
	a.prepare = func(ctx context.Context) (err error) {
		if keys, err = p.vault.Org(ctx, who.orgID); err == nil && prepare != nil {
			err = prepare(ctx)
		}
		return err
	}
	a.transact = func(ctx context.Context, q *db.Queries) (err error) {
		if row, err = q.LockSink(ctx, db.LockSinkParams{OrgID: who.orgID, Name: name}); err != nil {
			return whenAbsent(err, noSink(name))
		} else if err = edit(keys, &row); err != nil {
			return err
		}
		row, err = q.ChangeSink(ctx, db.ChangeSinkParams{
			OrgID: row.OrgID, ID: row.ID, Streams: row.Streams, Address: row.Address, Sealed: row.Sealed, Paused: row.Paused,
			Cursor: row.Cursor, BatchEnd: row.BatchEnd, Replay: row.Replay, Reached: row.Reached,
		})
		return err
	}
	if err := p.perform(ctx, who, a); err != nil {
		return nil, err
	}
	return p.sinkMessage(ctx, row), nil
}

// UpdateSink pauses or enables a sink, or changes its streams or its destination.
func (p *Plane) UpdateSink(ctx context.Context, who Actor, req *hutchv1.UpdateSinkRequest) (*hutchv1.Sink, error) {
	a := sinkAction("sink.update", req.Name)
	if req.Paused != nil {
		a.inputs["paused"] = *req.Paused
	}
	if req.Destination != nil {
		a.inputs["destination"] = clip(sink.Outline(req.Destination))
	}
	var seen db.Sink
	var config sink.Config
	a.prepare = func(ctx context.Context) (err error) {
		if seen, err = p.getSink(ctx, who, req.Name); err == nil && len(req.Streams) > 0 {
			seen.Streams, err = sink.ParseStreams(seen.Kind, req.Streams)
		}
		if err != nil || req.Destination == nil {
			return err
		} else if config, err = sink.Parse(seen.Kind, req.Destination); err != nil {
			return err
		}
		return p.admitSink(ctx, seen, config)
	}
	// How much of an address may be shown depends on the sink's kind, which the intent doesn't know yet.
	a.act = func(_ context.Context, results details) error {
		if results["streams"] = seen.Streams; req.Destination != nil {
			results["address"] = config.Address(seen.Kind, seen.ID)
		}
		return nil
	}
	s, err := p.changeSink(ctx, who, a, req.Name, func(keys *vault.Org, row *db.Sink) error {
		if row.ID != seen.ID {
			return noSink(req.Name)
		}
		if row.Paused = valueOr(req.Paused, row.Paused); len(req.Streams) > 0 {
			row.Streams = seen.Streams
		}
		if req.Destination != nil {
			sealSink(keys, row, config)
		}
		return nil
	})
	return withSecret(s, config), err
}

// RotateSinkSecret gives a webhook a new signing secret.
func (p *Plane) RotateSinkSecret(ctx context.Context, who Actor, req *hutchv1.RotateSinkSecretRequest) (*hutchv1.Sink, error) {
	a, overlap := sinkAction("sink.rotate", req.Name), valueOr(req.OverlapSeconds, limits.DefaultSecretOverlapSeconds)
	a.invalid, a.inputs["overlap_seconds"] = cmp.Or(a.invalid, checkRange("overlap_seconds", overlap, 0, limits.MaxSecretOverlapSeconds)), overlap
	var config sink.Config
	s, err := p.changeSink(ctx, who, a, req.Name, func(keys *vault.Org, row *db.Sink) (err error) {
		if row.Kind != sink.Webhook {
			return invalid("only a webhook has a signing secret").Remedy("To give %s another credential, set its destination again.", row.Name)
		} else if config, err = unsealSink(keys, *row); err == nil {
			config.Rotate(time.Duration(overlap) * time.Second)
			sealSink(keys, row, config)
		}
		return err
	})
	return withSecret(s, config), err
}

// ReplaySink moves a sink's cursor. To move it forward is the way past a record that a receiver will never take.
func (p *Plane) ReplaySink(ctx context.Context, who Actor, req *hutchv1.ReplaySinkRequest) (*hutchv1.Sink, error) {
	a, from := sinkAction("sink.replay", req.Name), req.FromSeq
	switch {
	case (from == 0) == (req.FromTime == nil):
		a.invalid = invalid("a replay takes one of from_seq and from_time").Remedy("For all that is kept, replay from 1.")
	case req.FromTime == nil:
		a.invalid, a.inputs["from_seq"] = cmp.Or(a.invalid, checkRange("from_seq", from, 1, math.MaxInt64)), from
	case !req.FromTime.IsValid() || time.Until(req.FromTime.AsTime()) > time.Minute:
		a.invalid = invalid("from_time is not a time in the past")
	default:
		a.inputs["from_time"] = req.FromTime.AsTime()
	}
	a.prepare = func(ctx context.Context) error {
		bounds, err := p.queries.GetSinkBounds(ctx, who.orgID)
		if err == nil && req.FromTime != nil {
			from, err = p.queries.FindRecordSince(ctx, db.FindRecordSinceParams{OrgID: who.orgID, At: req.FromTime.AsTime()})
		} else if err == nil && from > bounds.Last+1 {
			err = invalid("from_seq is %d, and the audit trail ends at record %d", from, bounds.Last)
		}
		from = max(cmp.Or(from, bounds.Last+1), bounds.First)
		return err
	}
	var was int64
	a.act = func(_ context.Context, results details) error {
		results["old_cursor"], results["cursor"] = was, from-1
		return nil
	}
	return p.changeSink(ctx, who, a, req.Name, func(_ *vault.Org, row *db.Sink) error {
		was = row.Cursor
		row.Replay, row.Reached, row.Cursor, row.BatchEnd = row.Replay+1, max(row.Reached, was), from-1, 0
		return nil
	})
}

// DeleteSink deletes a sink, with its credential and its log.
func (p *Plane) DeleteSink(ctx context.Context, who Actor, req *hutchv1.DeleteSinkRequest) (*hutchv1.DeleteSinkResponse, error) {
	a := sinkAction("sink.delete", req.Name)
	a.intend = func(ctx context.Context, q *db.Queries) error {
		_, err := q.DeleteSink(ctx, db.DeleteSinkParams{OrgID: who.orgID, Name: req.Name})
		return whenAbsent(err, noSink(req.Name))
	}
	return answer(&hutchv1.DeleteSinkResponse{}, p.perform(ctx, who, a))
}

// ListSinks returns the org's sinks, and how far behind each is.
func (p *Plane) ListSinks(ctx context.Context, who Actor, _ *hutchv1.ListSinksRequest) (*hutchv1.ListSinksResponse, error) {
	res := &hutchv1.ListSinksResponse{}
	// Before its own record is stored, which would make every sink look behind.
	return answer(res, p.perform(ctx, who, action{name: "sink.list", needs: AuditManage, prepare: func(ctx context.Context) error {
		rows, err := p.queries.ListSinks(ctx, who.orgID)
		for _, row := range rows {
			s := sinkState(row)
			res.Sinks, err = append(res.Sinks, s), cmp.Or(err, p.addLag(ctx, row, s))
		}
		return err
	}}))
}

// sinkMessage follows a change that has been made, and so leaves the lag out rather than fail.
func (p *Plane) sinkMessage(ctx context.Context, row db.Sink) *hutchv1.Sink {
	s := sinkState(row)
	_ = p.addLag(ctx, row, s)
	return s
}

func sinkState(row db.Sink) *hutchv1.Sink {
	s := &hutchv1.Sink{
		Name: row.Name, Kind: row.Kind, Streams: row.Streams, Address: row.Address, State: "active", Cursor: row.Cursor, Missed: row.Missed,
		Problem: row.Problem, DeliveredAt: timestamp(row.DeliveredAt), CreatedAt: timestamppb.New(row.CreatedAt),
	}
	if row.Paused {
		s.State = "paused"
	} else if row.Failures > 0 {
		s.State, s.RetryAt = "failing", timestamppb.New(row.DueAt)
	}
	return s
}

func (p *Plane) addLag(ctx context.Context, row db.Sink, s *hutchv1.Sink) error {
	head, err := p.trail.Head(ctx, row.OrgID)
	if s.Lag = max(0, head-row.Cursor); s.Lag == 0 {
		return err
	}
	at, err := p.queries.GetRecordTime(ctx, db.GetRecordTimeParams{OrgID: row.OrgID, Seq: row.Cursor})
	if err == nil {
		s.WaitingSince = timestamppb.New(at)
	}
	return whenAbsent(err, nil)
}
