// Package keyring holds the secrets of an installation that are kept out of its database.
//
// They come in generations, each of one pepper. The file has the peppers, and the database says which is active and which are retired.
// What is new is made under the active one, and any that is not retired is accepted.
package keyring

import (
	"crypto/ed25519"
	"crypto/hmac"
	"crypto/sha256"
	"slices"
	"sync"
	"sync/atomic"

	"hutch.dev/hutch/internal/pki"
	"hutch.dev/hutch/internal/secret"
)

// Generation is one pepper.
type Generation struct {
	Number int
	pepper secret.String
}

// Tag is the first byte of its digests.
func (g Generation) Tag() byte { return byte((g.Number-1)%255 + 1) }

// Digest returns the tag and an HMAC of data under the pepper. Digests for different purposes never match.
func (g Generation) Digest(purpose string, data []byte) []byte {
	mac := hmac.New(sha256.New, []byte(g.pepper.Reveal()))
	mac.Write([]byte(purpose + "\x00"))
	mac.Write(data)
	return mac.Sum([]byte{g.Tag()})
}

// SigningKey returns the key for a purpose, which is the same on every replica.
func (g Generation) SigningKey(purpose string) ed25519.PrivateKey {
	return ed25519.NewKeyFromSeed(g.Digest("signing key", []byte(purpose))[1:])
}

// Fingerprint tells it from any other, and gives nothing away.
func (g Generation) Fingerprint() []byte { return g.Digest("installation", nil) }

// Keyring is what every replica of one installation shares.
type Keyring struct {
	// Authority signs the certificates of nodes and replicas.
	Authority pki.Identity

	path     string
	changing sync.Mutex
	now      atomic.Pointer[state]
}

// state is a file, as the database's account of it was last applied.
type state struct {
	file *contents
	// accepted has the active one first.
	accepted []Generation
	uses     []Use
}

// Path is that of its file.
func (k *Keyring) Path() string { return k.path }

// Active returns the generation that new things are made under.
func (k *Keyring) Active() Generation { return k.now.Load().accepted[0] }

// Accepted returns the active generation, and then the others that are not retired. Those after it are among them, as another replica may be ahead.
func (k *Keyring) Accepted() []Generation { return slices.Clone(k.now.Load().accepted) }

// Steady returns the oldest accepted generation. It is for what can have only one value, and so changes at a retirement rather than at a rotation.
func (k *Keyring) Steady() Generation {
	return slices.MinFunc(k.now.Load().accepted, func(a, b Generation) int { return a.Number - b.Number })
}

// Former returns the accepted generations from before the active one.
func (k *Keyring) Former() []Generation {
	all := k.Accepted()
	active := all[0].Number
	return slices.DeleteFunc(all, func(g Generation) bool { return g.Number >= active })
}

// Next returns the file's newest generation, if that has yet to be made active.
func (k *Keyring) Next() (Generation, bool) {
	all := k.now.Load().accepted
	newest := slices.MaxFunc(all, func(a, b Generation) int { return a.Number - b.Number })
	return newest, newest.Number > all[0].Number
}

// Numbered returns an accepted generation.
func (k *Keyring) Numbered(number int) (Generation, bool) {
	return k.find(func(g Generation) bool { return g.Number == number })
}

// Of returns the accepted generation whose tag a digest has.
func (k *Keyring) Of(digest []byte) (Generation, bool) {
	return k.find(func(g Generation) bool { return len(digest) > 0 && g.Tag() == digest[0] })
}

func (k *Keyring) find(is func(Generation) bool) (Generation, bool) {
	all := k.now.Load().accepted
	if i := slices.IndexFunc(all, is); i >= 0 {
		return all[i], true
	}
	return Generation{}, false
}

// Digest is the active generation's. To find one that was stored, use Digests or Matches.
func (k *Keyring) Digest(purpose string, data []byte) []byte { return k.Active().Digest(purpose, data) }

// SigningKey is the active generation's.
func (k *Keyring) SigningKey(purpose string) ed25519.PrivateKey {
	return k.Active().SigningKey(purpose)
}

// Digests returns each accepted generation's, the active one's first.
func (k *Keyring) Digests(purpose string, data []byte) (all [][]byte) {
	for _, g := range k.now.Load().accepted {
		all = append(all, g.Digest(purpose, data))
	}
	return all
}

// Matches reports, in constant time, whether digest is an accepted generation's of data.
func (k *Keyring) Matches(digest []byte, purpose string, data []byte) bool {
	g, ok := k.Of(digest)
	return ok && hmac.Equal(digest, g.Digest(purpose, data))
}

// Outdated reports whether a digest is of a generation from before the active one.
func (k *Keyring) Outdated(digest []byte) bool {
	g, ok := k.Of(digest)
	return ok && g.Number < k.Active().Number
}

// Salt is for passphrases. It is no secret, and outlasts every generation.
func (k *Keyring) Salt() []byte { return k.now.Load().file.Salt }
