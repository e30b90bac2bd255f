package controlplane

import (
	"cmp"
	"context"
	"encoding/hex"
	"slices"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"google.golang.org/protobuf/types/known/timestamppb"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/controlplane/keyring"
	"hutch.dev/hutch/controlplane/lanes"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/ids"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/secret"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// SandboxTokenPermissions are all that a sandbox token can have.
var SandboxTokenPermissions = []Permission{SandboxRead, ProcessRead, ProcessExec, FilesRead, FilesWrite}

const (
	jwtPrefix = "eyJ"
	// passAudience has the format's version.
	passAudience = "hutch-sandbox-1"
)

// passClaims have the sandbox as their subject.
type passClaims struct {
	jwt.RegisteredClaims
	Scopes     []Permission `json:"scopes,omitempty"`
	Org        string       `json:"org"`
	Credential string       `json:"credential"`
	// Secret tells which of a rotated credential's secrets made it, so that it ends with that one.
	Secret string `json:"secret"`
	// Builtin is a lasting pass's, as in Bearer.
	Builtin bool `json:"builtin,omitempty"`
}

const passPurpose = "sandbox token"

func (p *Plane) passKey() []byte { return p.config.Keys.Digest(passPurpose, nil) }

func (p *Plane) passKeys() jwt.Keyfunc { return signedByAny(p.config.Keys.Digests(passPurpose, nil)) }

func secretMark(g keyring.Generation, digest []byte) string {
	return hex.EncodeToString(g.Digest("sandbox token's maker", digest)[1:9])
}

// CreateSandboxToken signs a token for one sandbox, which can do no more than who can, and ends when who's credential does.
func (p *Plane) CreateSandboxToken(ctx context.Context, who Actor, req *hutchv1.CreateSandboxTokenRequest) (*hutchv1.SandboxToken, error) {
	seconds, scopes := cmp.Or(req.LifetimeSeconds, limits.DefaultSandboxTokenSeconds), intersect(SandboxTokenPermissions, who.permissions)
	a := action{name: "sandbox.token", needs: SandboxRead, sandbox: req.SandboxId}
	a.invalid = cmp.Or(checkRange("lifetime_seconds", seconds, 1, limits.SandboxTokenSeconds), checkScopes(req.Scopes, scopes))
	if len(req.Scopes) > 0 {
		scopes = intersect(scopes, req.Scopes)
	}
	// A claim has whole seconds.
	until := who
	until.expireBy(new(time.Now().Add(time.Duration(seconds+1) * time.Second)))
	claims := passClaims{
		RegisteredClaims: jwt.RegisteredClaims{ID: ids.New(), Subject: req.SandboxId, Audience: []string{passAudience}, ExpiresAt: jwt.NewNumericDate(until.expiresAt)},
		Scopes:           scopes, Org: who.orgID, Credential: who.id, Secret: p.holderOf(who).Secret,
	}
	res := &hutchv1.SandboxToken{Scopes: scopes, ExpiresAt: timestamppb.New(claims.ExpiresAt.Time)}
	var row db.Sandbox
	a.inputs = details{"id": claims.ID, "scopes": scopes, "lifetime_seconds": seconds}
	a.act = func(context.Context, details) (err error) {
		if !live(row) {
			return notRunning(row)
		}
		res.Token, err = jwt.NewWithClaims(jwt.SigningMethodHS256, claims).SignedString(p.passKey())
		return err
	}
	return answer(res, p.perform(ctx, who, onSandbox(a, &row, getSandbox(who, req.SandboxId))))
}

// bearerOf returns the token's maker, as they are now, confined to it.
func (p *Plane) bearerOf(ctx context.Context, token secret.String) (Actor, error) {
	who, claims, err := p.makerOf(ctx, token, jwt.WithAudience(passAudience), jwt.WithExpirationRequired())
	if err == nil {
		who.confine(claims, "")
		who.expireBy(&claims.ExpiresAt.Time)
	}
	return who, err
}

func (a *Actor) confine(claims passClaims, use PassUse) {
	a.pass, a.inOrg = &sandboxPass{id: claims.ID, sandbox: claims.Subject, use: use}, nil
	a.permissions = append(intersect(a.permissions, intersect(SandboxTokenPermissions, claims.Scopes)), OrgRead)
}

// makerOf checks a token, and returns its maker with all that they may do.
func (p *Plane) makerOf(ctx context.Context, token secret.String, checks ...jwt.ParserOption) (who Actor, claims passClaims, err error) {
	checks = append(checks, jwt.WithValidMethods([]string{jwt.SigningMethodHS256.Name}))
	if _, err := jwt.ParseWithClaims(token.Reveal(), &claims, p.passKeys(), checks...); err != nil {
		return who, claims, unauthenticated()
	}
	digest, ok := p.actors.marked(claims.Secret)
	if !ok {
		maker, err := p.queries.GetCredential(lanes.With(ctx, lanes.Lane{Party: claims.Org}), db.GetCredentialParams{OrgID: claims.Org, ID: claims.Credential})
		digests := [][]byte{maker.Digest, maker.OldDigest}
		i := slices.IndexFunc(digests, func(digest []byte) bool {
			return digest != nil && slices.ContainsFunc(p.config.Keys.Accepted(), func(g keyring.Generation) bool { return secretMark(g, digest) == claims.Secret })
		})
		if err != nil || i < 0 {
			return who, claims, cmp.Or(whenAbsent(err, nil), unauthenticated())
		}
		digest = string(digests[i])
		p.actors.mark(claims.Secret, digest)
	}
	if who, err = p.actor(ctx, digest, ""); err != nil || who.id != claims.Credential {
		return Actor{}, claims, cmp.Or(err, unauthenticated())
	}
	return who, claims, nil
}

// passActions are what a sandbox token is for, as names or categories. A resume is only the waking by another call.
var passActions = []string{"process", "code", "files", "sandbox.get", "sandbox.metrics", "sandbox.resume", "preview.open", "port.forward", "ssh"}

func (pass *sandboxPass) admits(a action) error {
	category, _, _ := strings.Cut(a.name, ".")
	switch {
	case pass.use == passVolume:
		return admitsOnVolume(a)
	case a.name == "approval.get": // It finds only the token's own.
	case pass.use == PassTraffic && a.name == "process.list" && a.inputs["of"] == "contexts":
	case pass.use == PassTraffic && !slices.Contains(trafficActions, a.name):
		return fault.New(fault.PermissionDenied, "a traffic token can't do %s", a.name).
			Because("It is for one sandbox's ports and contexts.").Remedy("Use its access token.")
	case !slices.Contains(passActions, category) && !slices.Contains(passActions, a.name):
		return fault.New(fault.PermissionDenied, "a sandbox token can't do %s", a.name).
			Because("It is for the commands and files of one sandbox.").Remedy("Use an API key.")
	case a.sandbox != pass.sandbox:
		return noSandbox(a.sandbox)
	}
	return nil
}
