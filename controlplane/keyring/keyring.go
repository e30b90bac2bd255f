// Package keyring holds the secrets of an installation that are kept out of its database.
package keyring

import (
	"crypto/ed25519"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"

	"hutch.dev/hutch/internal/pki"
	"hutch.dev/hutch/internal/safefile"
	"hutch.dev/hutch/internal/secret"
)

const (
	fileVersion   = 1
	digestVersion = 1
	pepperSize    = 32
)

// Keyring is what every replica of one installation shares.
type Keyring struct {
	pepper secret.String
	// Authority signs the certificates of nodes and replicas.
	Authority pki.Identity
}

type file struct {
	Version   int    `json:"version"`
	Pepper    []byte `json:"pepper"`
	Authority string `json:"authority"`
}

// Create writes new keys to path, which must not exist.
func Create(path string) error {
	if _, err := os.Lstat(path); err == nil {
		return fmt.Errorf("%s: %w", path, os.ErrExist)
	}
	authority, err := pki.NewAuthority()
	if err != nil {
		return err
	}
	pem, err := authority.PEM()
	if err != nil {
		return err
	}
	keys := file{Version: fileVersion, Pepper: make([]byte, pepperSize), Authority: string(pem)}
	rand.Read(keys.Pepper)
	data, _ := json.MarshalIndent(keys, "", "  ")
	return safefile.Write(path, data)
}

// Load reads what Create wrote.
func Load(path string) (*Keyring, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var keys file
	if json.Unmarshal(data, &keys) != nil || len(keys.Pepper) < pepperSize {
		return nil, fmt.Errorf("%s is not a key file that `hutch admin create-keys` wrote", path)
	}
	if keys.Version != fileVersion {
		return nil, fmt.Errorf("%s has version %d, and this Hutch reads %d", path, keys.Version, fileVersion)
	}
	authority, err := pki.Parse([]byte(keys.Authority))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return &Keyring{secret.New(string(keys.Pepper)), authority}, nil
}

// Digest returns a version byte and an HMAC of data under the pepper. Digests for different purposes never match.
func (k *Keyring) Digest(purpose string, data []byte) []byte {
	mac := hmac.New(sha256.New, []byte(k.pepper.Reveal()))
	mac.Write([]byte(purpose + "\x00"))
	mac.Write(data)
	return mac.Sum([]byte{digestVersion})
}

// SigningKey returns the key for a purpose, which is the same on every replica.
func (k *Keyring) SigningKey(purpose string) ed25519.PrivateKey {
	return ed25519.NewKeyFromSeed(k.Digest("signing key", []byte(purpose))[1:])
}
