package controlplane

import (
	"context"
	"encoding/hex"
	"slices"

	"github.com/golang-jwt/jwt/v5"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/internal/ids"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/secret"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// A lasting pass is a sandbox token for a client that can't renew one. It has no expiry, and ends with its sandbox or
// with the secret of the credential that it acts for. That credential gets the same one each time, until the keys are rotated.

// PassUse is what a lasting pass is for. It is the token's audience, and has the format's version.
type PassUse string

const (
	// PassAccess is for a sandbox's commands, files and cells.
	PassAccess PassUse = "hutch-access-1"
	// PassTraffic is for its ports, and for making and removing contexts. It runs no code.
	PassTraffic PassUse = "hutch-traffic-1"
)

// trafficActions are what PassTraffic is for.
var trafficActions = []string{"preview.open", "code.context", "sandbox.resume"}

// passHolder is one secret of a credential.
type passHolder struct {
	Credential string `json:"credential"`
	Secret     string `json:"secret"`
	// Generation is that of the keys which its passes are under. It is left out for the first.
	Generation int `json:"generation,omitempty"`
}

func (p *Plane) holderOf(who Actor) passHolder {
	g := p.config.Keys.Active()
	h := passHolder{Credential: who.id, Secret: secretMark(g, []byte(who.digest))}
	if g.Number > 1 {
		h.Generation = g.Number
	}
	return h
}

// Passes are a sandbox, and a credential's lasting passes to it.
type Passes struct {
	*Inspection
	Access, Traffic secret.String
}

func (p *Plane) passesOf(who Actor, row db.Sandbox, err error) (*Passes, error) {
	s, err := inspection(row, err)
	if err != nil {
		return nil, err
	}
	pass := func(use PassUse) secret.String {
		return p.lastingPass(use, row.OrgID, row.ID, row.TemplateObject == "", p.holderOf(who))
	}
	return &Passes{s, pass(PassAccess), pass(PassTraffic)}, nil
}

// lastingPass is empty once the holder's generation has been retired.
func (p *Plane) lastingPass(use PassUse, orgID, sandboxID string, builtin bool, h passHolder) secret.String {
	g, ok := p.config.Keys.Numbered(max(h.Generation, 1))
	if !ok {
		return secret.String{}
	}
	id := hex.EncodeToString(g.Digest(string(use), []byte(sandboxID+h.Secret))[1:13])
	token, _ := jwt.NewWithClaims(jwt.SigningMethodHS256, passClaims{ // Bytes are a key that HMAC always takes.
		RegisteredClaims: jwt.RegisteredClaims{ID: id, Subject: sandboxID, Audience: []string{string(use)}},
		Org:              orgID, Credential: h.Credential, Secret: h.Secret, Builtin: builtin,
	}).SignedString(g.Digest(passPurpose, nil))
	return secret.New(token)
}

// lastingPassInputs are what a policy sees of one, which may last as long as any sandbox.
func lastingPassInputs(who Actor) details {
	return details{"scopes": intersect(SandboxTokenPermissions, who.permissions), "lifetime_seconds": limits.MaxRetentionSeconds}
}

// IssuePasses gives who their lasting passes to a sandbox.
func (p *Plane) IssuePasses(ctx context.Context, who Actor, req *hutchv1.GetSandboxRequest) (*Passes, error) {
	var row db.Sandbox
	h := p.holderOf(who)
	a := action{name: "sandbox.token", needs: SandboxRead, sandbox: req.SandboxId, inputs: lastingPassInputs(who)}
	a.transact = func(ctx context.Context, q *db.Queries) (err error) {
		if !ids.Valid(a.sandbox) {
			return noSandbox(a.sandbox)
		} else if row, err = q.LockSandbox(ctx, db.LockSandboxParams{OrgID: who.orgID, Project: who.project, ID: a.sandbox}); err != nil {
			return whenAbsent(err, noSandbox(a.sandbox))
		} else if !live(row) {
			return notRunning(row)
		}
		return changeExtras(ctx, q, &row, func(e *Extras) {
			e.Holders = append(slices.DeleteFunc(e.Holders, func(other passHolder) bool { return other == h }), h)
			e.Holders = e.Holders[max(0, len(e.Holders)-limits.PassHolders):]
		})
	}
	err := p.perform(ctx, who, a)
	return p.passesOf(who, row, err)
}

// Bearer is whoever shows a lasting pass.
type Bearer struct {
	Who     Actor
	Sandbox string
	// Builtin means that the sandbox is of a built-in template.
	Builtin bool
}

// BearerOfPass returns a lasting pass's holder as they are now, confined to it and an agent.
func (p *Plane) BearerOfPass(ctx context.Context, token secret.String, use PassUse) (Bearer, error) {
	who, claims, err := p.makerOf(ctx, token, jwt.WithAudience(string(use)))
	if err != nil {
		return Bearer{}, err
	}
	claims.Scopes = SandboxTokenPermissions
	who.confine(claims, use)
	return Bearer{who, claims.Subject, claims.Builtin}, nil
}

// staysAsleep reports whether who is one whose calls don't wake the sandbox.
func staysAsleep(who Actor, row db.Sandbox) bool {
	return who.pass != nil && who.pass.use != "" && row.StaysPaused
}
