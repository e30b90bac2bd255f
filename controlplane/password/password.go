// Package password hashes passwords with Argon2id, in the PHC string format.
package password

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"encoding/base64"
	"errors"
	"fmt"
	"runtime"
	"strings"

	"golang.org/x/crypto/argon2"
	"golang.org/x/text/unicode/norm"

	"hutch.dev/hutch/internal/secret"
)

const (
	// RFC 9106's second recommended setting.
	memoryKiB, passes, lanes = 64 * 1024, 3, 4
	saltSize, keySize        = 16, 32
	settings                 = "m=%d,t=%d,p=%d"
)

// hashing bounds the memory that a flood of sign-ins can take.
var hashing = make(chan struct{}, min(runtime.NumCPU(), 4))

var encoding = base64.RawStdEncoding

func derive(ctx context.Context, password secret.String, salt []byte, memory, time uint32, threads uint8) ([]byte, error) {
	select {
	case hashing <- struct{}{}:
		defer func() { <-hashing }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	// Keyboards differ in how they compose the same letters.
	return argon2.IDKey([]byte(norm.NFKC.String(password.Reveal())), salt, time, memory, threads, keySize), nil
}

// Hash returns what to store for password.
func Hash(ctx context.Context, password secret.String) (string, error) {
	salt := make([]byte, saltSize)
	rand.Read(salt)
	key, err := derive(ctx, password, salt, memoryKiB, passes, lanes)
	return fmt.Sprintf("$argon2id$v=19$"+settings+"$%s$%s", memoryKiB, passes, lanes, encoding.EncodeToString(salt), encoding.EncodeToString(key)), err
}

// Matches reports whether hash was made from password. An empty hash matches nothing, but takes as long.
func Matches(ctx context.Context, password secret.String, hash string) (bool, error) {
	if hash == "" {
		_, err := Hash(ctx, password)
		return false, err
	}
	fields := strings.Split(hash, "$")
	if len(fields) != 6 || fields[1] != "argon2id" || fields[2] != "v=19" {
		return false, errors.New("a stored password is not an Argon2id hash")
	}
	var memory, time uint32
	var threads uint8
	_, settingsErr := fmt.Sscanf(fields[3], settings, &memory, &time, &threads)
	salt, saltErr := encoding.DecodeString(fields[4])
	want, keyErr := encoding.DecodeString(fields[5])
	if err := errors.Join(settingsErr, saltErr, keyErr); err != nil {
		return false, fmt.Errorf("a stored password is damaged: %w", err)
	}
	key, err := derive(ctx, password, salt, memory, time, threads)
	return subtle.ConstantTimeCompare(key, want) == 1, err
}
