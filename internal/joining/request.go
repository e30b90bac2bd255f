package joining

import (
	"crypto/ed25519"
	"encoding/json"
	"errors"
	"fmt"

	"hutch.dev/hutch/internal/pki"
)

// Route is the gateway's, to which a node posts a Request.
const Route = "/v1/nodes/join"

// These are a node's, over which a replica renews its certificate. A POST to the first answers with a NextKey, and the second takes a PUT of an Answer.
const (
	KeyRoute         = "/identity/key"
	CertificateRoute = "/identity/certificate"
)

const (
	version = 1
	// signedAs keeps a signature from meaning anything else. A node's key also signs handshakes.
	signedAs = "hutch join request\x00"
)

// Statement is what a node says. It has a Token to join, and afterwards Certificates to say where it is.
type Statement struct {
	Authority []byte `json:"authority"`
	// Name is one that it insists on, and Suggested what it takes if the token has none.
	Name      string `json:"name,omitempty"`
	Suggested string `json:"suggested,omitempty"`
	Address   string `json:"address"`

	Key          ed25519.PublicKey `json:"key"`
	Token        ed25519.PublicKey `json:"token,omitempty"`
	Certificates pki.Chain         `json:"certificates,omitempty"`
}

// Request is a signed Statement.
type Request struct {
	Version   int    `json:"version"`
	Statement []byte `json:"statement"`
	ByKey     []byte `json:"by_key"`
	ByToken   []byte `json:"by_token,omitempty"`
}

// Answer has no certificates for a node that has one.
type Answer struct {
	Certificates pki.Chain `json:"certificates,omitempty"`
}

// NextKey is the one that a node wants its next certificate for.
type NextKey struct {
	Key ed25519.PublicKey `json:"key"`
}

// Sign returns an encoded Request. Token may be nil.
func (s Statement) Sign(key ed25519.PrivateKey, token *Token) []byte {
	if s.Key = key.Public().(ed25519.PublicKey); token != nil {
		s.Token, s.Authority = token.Public(), token.Authority[:]
	}
	r := Request{Version: version}
	r.Statement, _ = json.Marshal(s)
	signed := append([]byte(signedAs), r.Statement...)
	if r.ByKey = ed25519.Sign(key, signed); token != nil {
		r.ByToken = ed25519.Sign(token.key(), signed)
	}
	encoded, _ := json.Marshal(r)
	return encoded
}

// Open returns the statement of a request that was signed by the keys that it names. Whose those are is for the caller to find out.
func Open(encoded []byte) (s Statement, _ error) {
	var r Request
	if json.Unmarshal(encoded, &r) != nil {
		return s, errors.New("it is not the JSON that `hutch node` sends")
	} else if r.Version != version {
		return s, fmt.Errorf("it has version %d, and this Hutch reads %d", r.Version, version)
	}
	signed := append([]byte(signedAs), r.Statement...)
	by := func(key ed25519.PublicKey, signature []byte) bool {
		return len(key) == ed25519.PublicKeySize && ed25519.Verify(key, signed, signature)
	}
	if json.Unmarshal(r.Statement, &s) != nil || !by(s.Key, r.ByKey) || s.Token != nil && !by(s.Token, r.ByToken) {
		return Statement{}, errors.New("its signatures are wrong")
	}
	return s, nil
}
