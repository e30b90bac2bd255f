package controlplane

import (
	"errors"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"hutch.dev/hutch/controlplane/db"
)

// A pass is a JWT under its org's key, after one of these, which has the format's version. Its signature is checked before any
// query is made for it, and the database then says whether it still holds.
const (
	// linkPass has a link as its id, and the sandbox as its subject.
	linkPass = "hutch_link_1"
	// personPass has a session as its id, and the sandbox and the port as its subject.
	personPass = "hutch_visit_1"
)

// personPassLife is how long a preview knows a visitor without asking the console again.
const personPassLife = 12 * time.Hour

// previewKeys has the one to sign with first.
func (p *Plane) previewKeys(kind, orgID, salt string) [][]byte {
	return p.config.Keys.Digests("preview key "+kind, []byte(orgID+" "+salt))
}

func (p *Plane) signPass(org db.PreviewSetting, kind, id, subject string, until time.Time) (string, error) {
	claims := jwt.RegisteredClaims{ID: id, Subject: subject, ExpiresAt: jwt.NewNumericDate(until)}
	signed, err := jwt.NewWithClaims(jwt.SigningMethodHS256, claims).SignedString(p.previewKeys(kind, org.OrgID, org.KeySalt)[0])
	return kind + signed, err
}

func (p *Plane) readPass(org db.PreviewSetting, kind, pass, subject string) (claims jwt.RegisteredClaims, ok bool) {
	keys := p.previewKeys(kind, org.OrgID, org.KeySalt)
	if until := org.OldKeyExpiresAt; until != nil && time.Now().Before(*until) {
		keys = append(keys, p.previewKeys(kind, org.OrgID, org.OldKeySalt)...)
	}
	_, err := jwt.ParseWithClaims(strings.TrimPrefix(pass, kind), &claims, signedByAny(keys),
		jwt.WithValidMethods([]string{jwt.SigningMethodHS256.Name}), jwt.WithSubject(subject), jwt.WithExpirationRequired(), jwt.WithStrictDecoding())
	return claims, err == nil
}

// IsLink reports whether a token has the form of a link's.
func IsLink(token string) bool { return strings.HasPrefix(token, linkPass) }

// IsOwnToken reports whether a bearer token is one of Hutch's, and not an app's. It may have expired.
func (p *Plane) IsOwnToken(token string) bool {
	if !strings.HasPrefix(token, jwtPrefix) {
		for _, prefix := range secretPrefixes {
			if strings.HasPrefix(token, prefix) {
				return true
			}
		}
		return IsLink(token) || strings.HasPrefix(token, personPass)
	}
	_, err := jwt.Parse(token, p.passKeys(), jwt.WithValidMethods([]string{jwt.SigningMethodHS256.Name}))
	return err == nil || errors.Is(err, jwt.ErrTokenInvalidClaims)
}
