package controlplane

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"runtime/debug"
	"time"

	"github.com/jackc/pgx/v5"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/ids"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/pulse"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// The states of a build, but for "succeeded", which only the database gives.
const (
	buildBuilding    = "building"
	buildCanceling   = "canceling"
	buildFailed      = "failed"
	buildCanceled    = "canceled"
	buildInterrupted = "interrupted"
)

// buildPatience is how long a build's replica may be silent before it is taken for dead.
const buildPatience = 45 * time.Second

// stopped is why a build was ended from outside.
type stopped struct {
	state  string
	reason *fault.Error
}

func (s *stopped) Error() string { return s.reason.Message }
func (s *stopped) Unwrap() error { return s.reason }

func stopBuild(state, cause string) *stopped {
	return &stopped{state, fault.New(fault.Canceled, "the build was %s", state).Because("%s", cause).Remedy("Build it again. The steps that it finished are cached.")}
}

// whyStopped explains a state that is no longer "building".
func whyStopped(state string) *stopped {
	if state == buildCanceling {
		return stopBuild(buildCanceled, "Someone asked for that.")
	}
	return stopBuild(buildInterrupted, "Its replica stopped, or lost touch with the database.")
}

// StartBuild begins a build that goes on without its caller, for as long as the credential works and this replica runs.
func (p *Plane) StartBuild(ctx context.Context, who Actor, req *hutchv1.BuildTemplateRequest) (*hutchv1.TemplateBuild, error) {
	return p.detach(ctx, &build{Plane: p, who: who, req: req})
}

func (p *Plane) detach(ctx context.Context, b *build) (*hutchv1.TemplateBuild, error) {
	started, refused := make(chan *hutchv1.TemplateBuild), make(chan error, 1)
	b.send = func(*hutchv1.BuildEvent) error { return nil }
	b.started = func() { started <- buildMessage(b.row) }
	p.detachedBuilds.Go(func() {
		ctx, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
		defer cancel(nil)
		defer context.AfterFunc(p.working, func() { cancel(whyStopped(buildInterrupted)) })()
		// As net/http does for a build that has a caller. Its row falls silent, and it ends as interrupted.
		defer func() {
			if cause := recover(); cause != nil {
				p.config.Log.ErrorContext(ctx, "a build panicked", "cause", cause, "stack", string(debug.Stack()))
				refused <- fault.New(fault.Internal, "the build could not go on")
			}
		}()
		refused <- b.carry(ctx)
	})
	select {
	case res := <-started:
		return res, nil
	case err := <-refused:
		return nil, err
	}
}

// insert stores the build, with its record.
func (b *build) insert(ctx context.Context, q *db.Queries) (err error) {
	if b.started != nil {
		if err := q.LockTemplates(ctx, b.who.orgID); err != nil {
			return err
		} else if open, err := q.CountOpenBuilds(ctx, b.who.orgID); err != nil {
			return err
		} else if open >= limits.OpenBuilds {
			return fault.New(fault.LimitExceeded, "the org has %d builds under way; the limit is %d", open, limits.OpenBuilds).
				Remedy("Wait for one, or cancel it with `hutch template cancel`.")
		}
	}
	if b.recipe != nil {
		if _, err := q.TakePendingBuild(ctx, db.TakePendingBuildParams{OrgID: b.who.orgID, Project: b.who.project, ID: b.pending.ID}); err != nil {
			return whenAbsent(err, notPending("the build has been started already"))
		}
	}
	kind, id := b.who.principal()
	b.row, err = q.InsertBuild(ctx, db.InsertBuildParams{
		ID: cmp.Or(b.pending.ID, ids.New()), OrgID: b.who.orgID, Project: b.who.project, Name: b.ref.name, Tags: b.tags, Source: readable(b.source),
		ActorKind: kind, ActorID: id, Shape: b.pending.Shape, Kept: limits.KeptBuilds - 1,
	})
	return err
}

// attend runs the build, stores its log meanwhile, and then stores how it ended.
func (b *build) attend(ctx context.Context) (*hutchv1.Template, error) {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	late := fault.New(fault.BuildFailed, "the build took over %v", b.timeout).Remedy("Give it a longer one. The steps that it finished are cached.")
	ctx, cancel := context.WithTimeoutCause(ctx, b.timeout, late)
	defer cancel()
	if b.started != nil {
		b.started()
	}
	stopStoring := pulse.Every(logEvery, func() {
		if state, err := b.storeLog(ctx, false); errors.Is(err, pgx.ErrNoRows) || err == nil && state != buildBuilding {
			stop(whyStopped(state))
		}
	})
	built, err := b.run(ctx)
	stopStoring()
	if cause := context.Cause(ctx); err != nil && errors.Is(cause, late) {
		err = late.Because("Its timeout passed%s.", b.at)
	} else if err != nil && cause != nil {
		err = b.explainStop(cause)
	}
	b.end(ctx, err)
	return built, err
}

func (b *build) explainStop(cause error) error {
	if s, ok := errors.AsType[*stopped](cause); ok {
		return s
	} else if e, ok := errors.AsType[*fault.Error](cause); ok && (e.Code.Describe().Retryable() || e.Code == fault.Suspended) {
		return &stopped{buildInterrupted, e}
	} else if ok {
		return &stopped{buildInterrupted, fault.New(e.Code, "the credential that started the build no longer allows it").
			Because("It has been revoked, has expired or has lost a permission. Signing out does that to a session.").Remedy("Build it again with one that works.")}
	} else if b.running.Err() != nil {
		return whyStopped(buildInterrupted)
	}
	return stopBuild(buildCanceled, "Its caller hung up.")
}

// buildError is a build's error as it is stored, with the field that an error's own JSON leaves out.
type buildError struct {
	fault.Error
	At string `json:"at,omitempty"`
}

// end stores the outcome. If that fails, endLostBuilds does.
func (b *build) end(ctx context.Context, failure error) {
	ctx, cancel := detached(ctx)
	defer cancel()
	params := db.EndBuildParams{OrgID: b.who.orgID, ID: b.row.ID, State: buildFailed}
	if s, ok := errors.AsType[*stopped](failure); ok {
		params.State = s.state
	}
	if failure != nil {
		e := *fault.From(failure)
		if b.started != nil && e.Code.Describe().Retryable() {
			b.config.Log.ErrorContext(ctx, e.Message, "build", b.row.ID, "error", e.Unwrap())
		}
		e.Message, e.Cause, e.Remediation = readable(b.masked(ctx, e.Message)), readable(b.masked(ctx, e.Cause)), readable(b.masked(ctx, e.Remediation))
		params.Error, _ = json.Marshal(buildError{e, e.Field})
	}
	_, logErr := b.storeLog(ctx, true)
	if err := errors.Join(whenAbsent(logErr, nil), b.queries.EndBuild(ctx, params)); err != nil {
		b.config.Log.WarnContext(ctx, "can't store the end of a build", "build", b.row.ID, "error", err)
	}
}

// claimPublishing is a part of the transaction that publishes, so that a build has succeeded exactly if its template is there.
func (b *build) claimPublishing(ctx context.Context, q *db.Queries, digest string) error {
	state, err := q.SetBuildDigest(ctx, db.SetBuildDigestParams{OrgID: b.who.orgID, ID: b.row.ID, Digest: digest})
	if err = whenAbsent(err, nil); err == nil && state != buildBuilding {
		return whyStopped(state)
	}
	return err
}

// endLostBuilds ends those whose replica has died, and drops old ones.
func (p *Plane) endLostBuilds(ctx context.Context) error {
	ctx, cancel := detached(ctx)
	defer cancel()
	reason, _ := json.Marshal(whyStopped(buildInterrupted).reason)
	return errors.Join(p.queries.EndUnattendedBuilds(ctx, db.EndUnattendedBuildsParams{Error: reason, Seconds: buildPatience.Seconds()}),
		p.queries.DropOldBuilds(ctx, limits.BuildDays), p.queries.DropOldPendingBuilds(ctx, limits.PendingBuildSeconds))
}
