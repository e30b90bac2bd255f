package controlplane

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"time"

	"github.com/jackc/pgx/v5"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/internal/policy"
)

// details are the parts of an action that are safe to record: no secret, variable's value or file's content.
type details map[string]any

// action is one thing that an actor asks for.
type action struct {
	// starts is the request of an action that starts a command, which a repeat joins under the same approval.
	starts *guestproto.Request
	name   string
	needs  Permission
	// wide means that it concerns every project, so that the permission must hold in all.
	wide bool
	// ofOrg keeps its record out of the project's part of the trail.
	ofOrg   bool
	sandbox string
	inputs  details
	// also are the other actions that a policy sees in it: a command on a terminal is terminal.open too.
	also []policy.Action
	// withoutRoot is set on an action that takes root's rights, unless a rule is stricter with root. Then it is told that rule.
	withoutRoot func(rule string)
	// content points to an upload, which is read first if an approver has to see it.
	content *io.Reader
	// subject stands in for a sandbox that the action is about to make, or outlives.
	subject *sandboxFacts
	// polls marks a read that live pages and waiting clients repeat. It is recorded only if it is refused.
	polls bool
	// stops marks a part of stopping things, which neither the org's rates nor, for its people, a suspension holds back.
	stops bool
	// invalid is what is wrong with the request, if anything. It is told only to those with the permission.
	invalid error
	// prepare reads what the intent needs, and may refuse. It changes nothing that a caller could see.
	prepare func(ctx context.Context) error
	// resolve then says what the request's names have turned out to mean, so that this is what is judged and approved.
	resolve func(*action)
	// makeWay, once the action is allowed, ends what Hutch itself has in its way, by actions of their own.
	makeWay func(ctx context.Context) error
	// limits refuses what the plan, or a cap, doesn't allow.
	limits func(ctx context.Context) error
	// totals foresees a refusal for size or totals that the intent, or the act, would give. It changes nothing.
	totals func(ctx context.Context) error
	// intend makes at most one statement, which commits together with the record of intent.
	intend func(ctx context.Context, q *db.Queries) error
	// transact is for an intent of several statements, instead of intend. It must use no other connection.
	transact func(ctx context.Context, q *db.Queries) error
	// act runs once that has committed, and may add to the outcome's record.
	act func(ctx context.Context, results details) error
}

// storePatience bounds one round trip to the database.
const storePatience = 30 * time.Second

// perform is the one way in: permission, suspension, policy, limits, rates, record, act, record. Nothing happens unless its record is stored.
func (p *Plane) perform(ctx context.Context, who Actor, a action) (err error) {
	if a.needs == accountEnter || a.needs == accountLeave || a.needs == accountManage {
		// What someone does outside any org is in the operator's trail.
		a.ofOrg, who.orgID = true, cmp.Or(who.orgID, p.starterOrg)
	} else if a.needs == Operate && who.Can(Operate) {
		// The operator may belong to other orgs too, whose admins must not read this.
		a.ofOrg, who.orgID = true, p.starterOrg
	}
	if who.orgID == "" || who.kind == "" {
		return unauthenticated()
	}
	ctx, ended := observed(inLane(ctx, who, a), who, a)
	defer ended(&err)
	// Rates are the last to refuse, but are counted first: that is how a flood is told before it costs anything.
	taken, overRate := p.countRates(ctx, who, a)
	denied := cmp.Or(who.may(a), p.recheck(ctx, who, a))
	if (overRate != nil || fault.Is(denied, fault.Suspended)) && !p.refusals.few(who.orgID) {
		p.giveBack(taken)
		return p.refusals.count(ctx, who, a, cmp.Or(denied, a.invalid, overRate))
	}
	if a.polls && a.invalid == nil && denied == nil && overRate == nil {
		return p.carryOut(ctx, who, a, details{})
	}
	began := time.Now()
	record := newRecord(ctx, who, a)
	results := details{}
	defer func() {
		results["duration_us"] = time.Since(began).Microseconds()
		timeCreate(results, began, err)
		p.outcomes.add(record.outcome(err, results))
		if taken.from != nil && beforeRates(err) && (denied != nil || p.refusals.few(who.orgID)) {
			p.giveBack(taken)
		}
	}()

	refusal := cmp.Or(denied, a.invalid)
	if refusal == nil && a.prepare != nil {
		preparing, cancel := detached(ctx)
		refusal = a.prepare(preparing)
		cancel()
	}
	if refusal == nil && a.resolve != nil {
		a.resolve(&a)
	}
	// A call that a rate will refuse must not spend an approval.
	if refusal == nil && overRate == nil {
		// That may have waited for an upload, or for a person.
		refusal = cmp.Or(p.govern(ctx, who, a, &record), p.recheck(ctx, who, a))
	}
	if refusal == nil && overRate == nil && a.makeWay != nil {
		if refusal = a.makeWay(ctx); refusal == nil {
			refusal = p.recheck(ctx, who, a)
		}
	}
	// A caller who hangs up doesn't interrupt the commit, so it is always known whether it happened.
	storing, cancel := detached(ctx)
	defer cancel()
	if refusal == nil && a.limits != nil {
		refusal = a.limits(storing)
	}
	if refusal == nil && overRate != nil {
		refusal = cmp.Or(a.overTotals(storing), overRate)
	}
	// An invalid request's inputs may be of any size.
	if a.invalid == nil {
		record.Details = p.redacted(storing, who, a)
	}
	store := &recordingStore{pool: p.pool, record: record.InsertRecordParams}
	if refusal == nil && a.intend != nil {
		refusal = a.intend(storing, db.New(store))
	} else if refusal == nil && a.transact != nil {
		refusal = store.transact(storing, a.transact)
	}
	if err := store.ensureRecorded(storing); err != nil {
		return err
	}
	// So that a search for uses of secrets finds a push and a pull too.
	for _, face := range a.also {
		if face.Name == policy.SecretUse && refusal == nil {
			use := record
			use.Action = face.Name
			use.Details, _ = json.Marshal(face.Attributes)
			p.outcomes.add(use.InsertRecordParams)
			defer func() { p.outcomes.add(use.outcome(err, details{})) }()
		}
	}
	if refusal != nil || a.act == nil {
		return refusal
	}
	return p.carryOut(ctx, who, a, results)
}

func (p *Plane) carryOut(ctx context.Context, who Actor, a action, results details) (err error) {
	ctx, stop := p.whileValid(inFlight(ctx), who, a, a.needs)
	defer stop()
	if err = a.act(ctx, results); err != nil && ctx.Err() != nil {
		if reason, ok := errors.AsType[*fault.Error](context.Cause(ctx)); ok {
			return reason
		}
		return fault.New(fault.Canceled, "the call was cut short")
	}
	return err
}

// detached is for the database: cancelling a query costs its connection.
func detached(ctx context.Context) (context.Context, func()) {
	return context.WithTimeout(context.WithoutCancel(ctx), storePatience)
}

func lacks(what string, permission Permission) error {
	if permission == Operate {
		return fault.New(fault.PermissionDenied, "%s is for the installation's operator", what).Because("It needs the permission %s, which no role has.", Operate).
			Remedy("As the operator, use a personal token with that scope, as `hutch login --scope %s` makes.", Operate)
	}
	return fault.New(fault.PermissionDenied, "%s needs the permission %s", what, permission)
}

// inTransaction is for an action that changes several rows after its record.
func (p *Plane) inTransaction(ctx context.Context, statements func(*db.Queries) error) error {
	return pgx.BeginFunc(ctx, p.pool, func(tx pgx.Tx) error { return statements(db.New(tx)) })
}
