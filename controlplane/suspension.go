package controlplane

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"google.golang.org/protobuf/types/known/timestamppb"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/internal/ids"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// A suspension is one row. All else follows from it, and is worked out again by every replica: refusals with each lookup
// of a credential or a preview, the freeze within half a second, and the timers and the store in the background.

// The kinds of suspension.
const (
	byOperator = "operator"
	forAbuse   = "abuse"
	emergency  = "emergency"
	forPayment = "payment"
	forCredit  = "credit"
	forCap     = "cap"
)

// SuspensionKinds are all of them. A refusal names the first that holds, as that is the hardest to have lifted.
var SuspensionKinds = []string{forAbuse, byOperator, forPayment, forCredit, forCap, emergency}

var billingKinds = []string{forPayment, forCredit, forCap}

var suspensionRemedies = map[string]string{ //nolint:gosec // Advice, not credentials.
	byOperator: "Only the operator of this installation can lift it.",
	forAbuse:   "Only the operator of this installation can lift it, after a review.",
	emergency:  "An admin of the org lifts it, under Emergency stop in the console or with `hutch org unstop`.",
	forPayment: "It lifts once the open invoice is paid, under Billing in the console.",
	forCredit:  "It lifts once the org has credit or a paid plan, under Billing in the console.",
	forCap:     "It lifts once the spending cap is raised or removed, under Spending caps in the console, or the next month begins.",
}

func remedyOf(u db.Suspension) string {
	if u.Kind == emergency && u.KeyID != "" {
		return "An admin of the org lifts it, under Emergency stop in the console or with `hutch key unsuspend " + u.KeyID + "`."
	}
	return cmp.Or(suspensionRemedies[u.Kind], suspensionRemedies[byOperator])
}

// suspensionsOf reads the column that comes with a credential.
func suspensionsOf(column []byte) (all []db.Suspension, err error) {
	err = json.Unmarshal(column, &all)
	slices.SortStableFunc(all, func(a, b db.Suspension) int {
		return slices.Index(SuspensionKinds, a.Kind) - slices.Index(SuspensionKinds, b.Kind)
	})
	return all, err
}

// Suspensions returns those that hold for the whole of who's org, as they were when who was looked up.
func (p *Plane) Suspensions(who Actor) (all []*hutchv1.Suspension) {
	for _, u := range who.suspensions {
		if u.KeyID == "" {
			all = append(all, p.suspensionMessage(db.ListSuspensionsRow{Suspension: u}))
		}
	}
	return all
}

// KeySuspended reports whether one of the keys of the actor's org has a suspension of its own.
func (a Actor) KeySuspended(id string) bool {
	return id != "" && slices.ContainsFunc(a.suspensions, func(u db.Suspension) bool { return u.KeyID == id })
}

func (p *Plane) suspensionMessage(row db.ListSuspensionsRow) *hutchv1.Suspension {
	u := row.Suspension
	return &hutchv1.Suspension{
		Id: u.ID, OrgId: valueOr(u.OrgID, ""), OrgName: row.OrgName, KeyId: u.KeyID, KeyName: row.KeyName, Kind: u.Kind, Reason: u.Reason, Remedy: remedyOf(u),
		CreatedAt: timestamppb.New(u.CreatedAt), LiftedAt: timestamp(u.LiftedAt), DeleteAt: timestamp(p.deletionOf(u)), DeletedAt: timestamp(u.DeletedAt),
	}
}

// findSuspensions returns all that the filter matches.
func (p *Plane) findSuspensions(ctx context.Context, q *db.Queries, filter db.ListSuspensionsParams) ([]*hutchv1.Suspension, error) {
	res, err := p.pageOfSuspensions(ctx, q, filter, page{size: 1 << 20, beforeTime: endOfTime})
	return res.Suspensions, err
}

func (p *Plane) pageOfSuspensions(ctx context.Context, q *db.Queries, filter db.ListSuspensionsParams, at page) (*hutchv1.ListSuspensionsResponse, error) {
	filter.BeforeTime, filter.BeforeID, filter.PageSize = at.beforeTime, at.beforeID, at.size+1
	rows, err := q.ListSuspensions(ctx, filter)
	res := &hutchv1.ListSuspensionsResponse{}
	rows, res.NextPageToken = cutPage(at, rows, func(row db.ListSuspensionsRow) (time.Time, string) {
		return row.Suspension.CreatedAt, row.Suspension.ID
	})
	for _, row := range rows {
		res.Suspensions = append(res.Suspensions, p.suspensionMessage(row))
	}
	return res, err
}

// suspend begins a suspension within q's transaction, unless there is one like it. An empty orgID is everything.
func (p *Plane) suspend(ctx context.Context, q *db.Queries, orgID, keyID, kind, reason string) error {
	u, err := q.InsertSuspension(ctx, db.InsertSuspensionParams{ID: ids.New(), OrgID: orgID, KeyID: keyID, Kind: kind, Reason: reason})
	if err != nil || orgID == "" {
		return whenAbsent(err, nil)
	}
	what, err := nameSuspended(ctx, q, u)
	if err != nil {
		return err
	}
	text := fmt.Sprintf("%s is suspended. Its calls are refused, and its sandboxes are frozen.\n\nWhy: %s\n\n%s", what, reason, remedyOf(u))
	if at := p.deletionOf(u); at != nil {
		text += fmt.Sprintf("\n\nUnless it is lifted by %s, the org's sandboxes and stored work are deleted.", inWords(*at))
	}
	return cmp.Or(recordEvent(ctx, q, orgID, "suspension.begin", details{"key_id": keyID, "kind": kind, "reason": reason}),
		notify(ctx, q, orgID, subjectOf(u)+" is suspended", text))
}

// lift ends the suspensions of those kinds within q's transaction, and returns their ids.
func (p *Plane) lift(ctx context.Context, q *db.Queries, orgID, keyID string, kinds ...string) (lifted []string, err error) {
	rows, err := q.LiftSuspensions(ctx, db.LiftSuspensionsParams{OrgID: orgID, KeyID: keyID, Kinds: kinds})
	for _, u := range rows {
		if lifted = append(lifted, u.ID); err != nil || orgID == "" {
			continue
		} else if u.Kind == forAbuse && keyID == "" {
			err = q.ClearOrgFlags(ctx, orgID)
		}
		err = cmp.Or(err, recordEvent(ctx, q, orgID, "suspension.end", details{"key_id": keyID, "kind": u.Kind}))
	}
	if err != nil || len(rows) == 0 || orgID == "" {
		return lifted, err
	}
	what, err := nameSuspended(ctx, q, rows[0])
	others, listErr := p.findSuspensions(ctx, q, db.ListSuspensionsParams{Orgs: []string{orgID}, KeyID: &keyID})
	if err = cmp.Or(err, listErr); err != nil {
		return lifted, err
	} else if len(others) > 0 {
		return lifted, notify(ctx, q, orgID, subjectOf(rows[0])+" has one suspension less",
			fmt.Sprintf("%s has had a suspension lifted, but another still holds.\n\nWhy: %s\n\n%s", what, others[0].Reason, others[0].Remedy))
	}
	return lifted, notify(ctx, q, orgID, subjectOf(rows[0])+" is no longer suspended", what+" is no longer suspended. The sandboxes that it still has go on where they can.")
}

func subjectOf(u db.Suspension) string {
	if u.KeyID != "" {
		return "A Hutch API key"
	}
	return "Your Hutch org"
}

func nameSuspended(ctx context.Context, q *db.Queries, u db.Suspension) (string, error) {
	if u.KeyID == "" {
		return "The org", nil
	}
	key, err := q.FindAnyCredential(ctx, u.KeyID)
	if errors.Is(err, pgx.ErrNoRows) {
		return "The key " + u.KeyID, nil
	}
	return fmt.Sprintf("The key %q (%s)", key.Name, u.KeyID), err
}

func inWords(t time.Time) string { return t.UTC().Format("2 January 2006, 15:04 UTC") }
