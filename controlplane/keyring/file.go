package keyring

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"hutch.dev/hutch/internal/audit"
	"hutch.dev/hutch/internal/guessable"
	"hutch.dev/hutch/internal/pki"
	"hutch.dev/hutch/internal/safefile"
	"hutch.dev/hutch/internal/secret"
)

const (
	// A file stays at the first version, which has one pepper, until it is rotated.
	firstVersion, fileVersion = 1, 2
	pepperSize                = 32
)

// contents are a file's. They don't change once they have been read.
type contents struct {
	Version   int    `json:"version"`
	Pepper    []byte `json:"pepper,omitempty"`
	Authority string `json:"authority"`
	Salt      []byte `json:"salt,omitempty"`
	// Generations are numbered in a row.
	Generations []entry `json:"generations,omitempty"`

	raw []byte
}

type entry struct {
	Number int    `json:"number"`
	Pepper []byte `json:"pepper,omitempty"`
	// Handover is its audit key's, to the next generation's.
	Handover *audit.Handover `json:"handover,omitempty"`
	// SignedUntil takes the place of a retired one's pepper.
	SignedUntil *time.Time `json:"signed_until,omitempty"`
}

func (e entry) generation() Generation { return Generation{e.Number, secret.New(string(e.Pepper))} }

func (e entry) auditKey() string {
	if e.Pepper == nil {
		return e.Handover.Key
	}
	return audit.PublicKey(e.generation().AuditKey())
}

func newPepper() []byte {
	pepper := make([]byte, pepperSize)
	rand.Read(pepper)
	return pepper
}

func newAuthority() (string, error) {
	authority, err := pki.NewAuthority()
	if err != nil {
		return "", err
	}
	text, err := authority.PEM()
	return string(text), err
}

// Create writes new keys to path, which must not exist.
func Create(path string) error {
	if _, err := os.Lstat(path); err == nil {
		return fmt.Errorf("%s: %w", path, os.ErrExist)
	}
	authority, err := newAuthority()
	if err != nil {
		return err
	}
	data, _ := json.MarshalIndent(contents{Version: firstVersion, Pepper: newPepper(), Authority: authority}, "", "  ")
	return safefile.Write(path, data)
}

// Load reads what Create wrote. Its oldest generation is the active one until Follow says otherwise.
func Load(path string) (*Keyring, error) {
	raw, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	file, err := parse(path, raw)
	if err != nil {
		return nil, err
	}
	k := &Keyring{path: path}
	if k.Authority, err = pki.Parse([]byte(file.Authority)); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	s := &state{file: file}
	for _, e := range file.Generations {
		if e.Pepper != nil {
			s.accepted = append(s.accepted, e.generation())
		}
	}
	k.now.Store(s)
	return k, nil
}

func parse(path string, raw []byte) (*contents, error) {
	c := &contents{raw: raw}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), raw)
	// Not with the error, which may quote a key.
	if err != nil || json.Unmarshal(text, c) != nil || c.Version == 0 {
		return nil, fmt.Errorf("%s is not a key file that `hutch admin create-keys` wrote", path)
	} else if c.Version != firstVersion && c.Version != fileVersion {
		return nil, fmt.Errorf("%s has version %d, and this Hutch reads %d and %d", path, c.Version, firstVersion, fileVersion)
	} else if c.Version == firstVersion {
		c.Generations, c.Pepper = []entry{{Number: 1, Pepper: c.Pepper}}, nil
		c.Salt = c.Generations[0].generation().Digest("passphrase salt", nil)
	}
	if err := errors.Join(c.checkGenerations(), checkAuthority(c.Authority)); err != nil {
		return nil, fmt.Errorf("%s is not a key file that `hutch admin create-keys` wrote: %w", path, err)
	}
	return c, nil
}

func (c *contents) checkGenerations() error {
	if len(c.Generations) == 0 {
		return errors.New("it has no pepper")
	} else if len(c.Salt) == 0 {
		return errors.New("it has no salt")
	}
	for i, e := range c.Generations {
		newest := i == len(c.Generations)-1
		switch {
		case e.Number < 1 || e.Number != c.Generations[0].Number+i:
			return errors.New("its generations are not numbered in a row")
		case e.Pepper == nil && (newest || e.SignedUntil == nil):
			return fmt.Errorf("generation %d has no pepper", e.Number)
		case e.Pepper != nil && len(e.Pepper) < pepperSize:
			return fmt.Errorf("the pepper of generation %d has %d bytes, and needs %d", e.Number, len(e.Pepper), pepperSize)
		case e.Pepper != nil && guessable.Key(e.Pepper):
			return fmt.Errorf("the pepper of generation %d is a placeholder, and not random", e.Number)
		case newest != (e.Handover == nil):
			return fmt.Errorf("every generation but the newest has a handover, and generation %d is an exception", e.Number)
		case i == 0:
		case e.Pepper != nil && bytes.Equal(e.Pepper, c.Generations[i-1].Pepper):
			return fmt.Errorf("generation %d has the pepper of the one before", e.Number)
		default:
			if before := c.Generations[i-1]; before.Handover.Key != before.auditKey() || !before.Handover.Names(e.auditKey()) {
				return fmt.Errorf("generation %d does not follow from the one before: the file is damaged", e.Number)
			}
		}
	}
	return nil
}

// checkAuthority leaves all but the strength of its key to pki.
func checkAuthority(text string) error {
	if text == "" {
		return errors.New("it has no certificate authority")
	}
	for block, rest := pem.Decode([]byte(text)); block != nil; block, rest = pem.Decode(rest) {
		key, _ := x509.ParsePKCS8PrivateKey(block.Bytes)
		if private, ok := key.(ed25519.PrivateKey); ok && guessable.Key(private.Seed()) {
			return errors.New("the key of its certificate authority is a placeholder, and not random")
		}
	}
	return nil
}
