// Package joining is how a node gets its certificate, as both sides see it.
//
// Every message is signed, and none has a secret, so a proxy that ends TLS can neither join in a node's place nor pose as its
// control plane.
package joining

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"strings"
	"unicode"

	"hutch.dev/hutch/internal/ids"
	"hutch.dev/hutch/internal/pki"
	"hutch.dev/hutch/internal/secret"
)

const tokenPrefix = "hutch_join_"

// Token stands for a key, with which a node signs its request, and names the authority whose answer it believes.
type Token struct {
	seed      secret.String
	Authority pki.Fingerprint
}

// NewToken makes one.
func NewToken(authority pki.Fingerprint) Token {
	seed := make([]byte, ed25519.SeedSize)
	rand.Read(seed)
	return Token{secret.New(string(seed)), authority}
}

// Text returns what ParseToken reads.
func (t Token) Text() secret.String {
	return secret.New(tokenPrefix + hex.EncodeToString([]byte(t.seed.Reveal())) + "_" + hex.EncodeToString(t.Authority[:]))
}

// ParseToken reads a token's file, however an editor has saved or wrapped it. Its error quotes nothing.
func ParseToken(file []byte) (Token, error) {
	// What is not visible ASCII is a space, a byte order mark or the other half of UTF-16.
	text := strings.Map(func(r rune) rune {
		if r <= ' ' || r > '~' || r == '"' || r == '\'' {
			return -1
		}
		return unicode.ToLower(r)
	}, string(file))
	rest, ok := strings.CutPrefix(text, tokenPrefix)
	if !ok {
		return Token{}, errors.New("it is no join token, which starts with " + tokenPrefix + ": `hutch admin join-token` makes one")
	}
	first, second, _ := strings.Cut(rest, "_")
	seed, seedErr := hex.DecodeString(first)
	authority, err := hex.DecodeString(second)
	if seedErr != nil || err != nil || len(seed) != ed25519.SeedSize || len(authority) != len(pki.Fingerprint{}) {
		return Token{}, errors.New("the join token is cut short, or has more after it: copy it again, by itself")
	}
	return Token{secret.New(string(seed)), pki.Fingerprint(authority)}, nil
}

func (t Token) key() ed25519.PrivateKey { return ed25519.NewKeyFromSeed([]byte(t.seed.Reveal())) }

// Public is the half of its key that a request has.
func (t Token) Public() ed25519.PublicKey { return t.key().Public().(ed25519.PublicKey) }

// ID is the token's in lists, and the enrolment of the node that joins with it.
func (t Token) ID() string {
	sum := sha256.Sum256(t.Public())
	return ids.Of([16]byte(sum[:]))
}
