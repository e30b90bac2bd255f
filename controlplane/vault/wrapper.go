package vault

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/crypto/argon2"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"golang.org/x/text/unicode/norm"

	"hutch.dev/hutch/controlplane/keyring"
	"hutch.dev/hutch/internal/guessable"
	"hutch.dev/hutch/internal/outbound"
	"hutch.dev/hutch/internal/safefile"
)

// Wrapper is one of the installation's wrapping keys.
type Wrapper interface {
	// ID tells it from any other, and gives nothing away.
	ID() string
	Wrap(ctx context.Context, orgID string, key []byte) ([]byte, error)
	Unwrap(ctx context.Context, orgID string, wrapped []byte) ([]byte, error)
}

// local is a wrapping key that this process holds.
type local struct {
	id string
	key
}

func newLocal(kind string, bytes []byte) local {
	mac := hmac.New(sha256.New, bytes)
	mac.Write([]byte("id"))
	return local{fmt.Sprintf("%s:%x", kind, mac.Sum(nil)[:8]), newKey(bytes)}
}

func (l local) ID() string { return l.id }

func (l local) Wrap(_ context.Context, orgID string, key []byte) ([]byte, error) {
	return l.seal(orgID, key), nil
}

func (l local) Unwrap(_ context.Context, orgID string, wrapped []byte) ([]byte, error) {
	return l.open(orgID, wrapped)
}

const (
	filePrefix    = "hutch_wrap_v1_"
	minPassphrase = 12
)

// CreateKeyFile writes a new wrapping key to path, which must not exist.
func CreateKeyFile(path string) error {
	if _, err := os.Lstat(path); err == nil {
		return fmt.Errorf("%s: %w", path, os.ErrExist)
	}
	return safefile.Write(path, []byte(filePrefix+hex.EncodeToString(randomKey())+"\n"))
}

// ParseWrapper reads file:PATH, passphrase:PATH or kms:ARN.
func ParseWrapper(ctx context.Context, text string, keys *keyring.Keyring, network *outbound.Network) (Wrapper, error) {
	kind, place, _ := strings.Cut(text, ":")
	switch kind {
	case "kms":
		return newKMS(ctx, place, network)
	case "file":
		line, err := readLine(place)
		if err != nil {
			return nil, err
		}
		digits, ok := strings.CutPrefix(strings.ToLower(line), filePrefix)
		bytes, err := hex.DecodeString(digits)
		if !ok || err != nil || len(bytes) != keySize {
			return nil, fmt.Errorf("%s is not a key that `hutch admin create-wrap-key` wrote", place)
		} else if guessable.Key(bytes) {
			return nil, fmt.Errorf("%s is a placeholder, and not a key that `hutch admin create-wrap-key` wrote", place)
		}
		return newLocal(kind, bytes), nil
	case "passphrase":
		passphrase, err := readLine(place)
		if err != nil {
			return nil, err
		} else if len([]rune(passphrase)) < minPassphrase || strings.ContainsAny(passphrase, "\r\n") {
			return nil, fmt.Errorf("the passphrase in %s must be one line of at least %d characters", place, minPassphrase)
		}
		// RFC 9106's second recommendation. These, and the salt, are part of the stored format.
		return newLocal("passphrase.v1", argon2.IDKey([]byte(norm.NFKC.String(passphrase)), keys.Salt(), 3, 64<<10, 4, keySize)), nil
	}
	return nil, errors.New("a wrapping key is written file:PATH, passphrase:PATH or kms:ARN")
}

// readLine returns a file's text, without what an editor adds.
func readLine(path string) (string, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return "", fmt.Errorf("a wrapping key: %w", err)
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return strings.TrimSpace(string(text)), err
}
