package guessable

import (
	"bytes"
	"crypto/sha256"
	"math/rand/v2"
	"testing"
)

func TestPlaceholdersAreGuessableAndRandomKeysAreNot(t *testing.T) {
	random, key, counting := rand.NewChaCha8([32]byte{}), make([]byte, 32), make([]byte, 32)
	for range 20_000 {
		if _, _ = random.Read(key); Key(key) {
			t.Fatalf("%x was refused", key)
		}
	}
	for i := range counting {
		counting[i] = byte(200 + 3*i)
	}
	digest := sha256.Sum256([]byte("changeme\n"))
	for name, placeholder := range map[string][]byte{
		"none": nil, "short": key[:31], "zeros": make([]byte, 32), "repeated": bytes.Repeat(key[:16], 4), "counting": counting, "a word's digest": digest[:],
		"text": []byte("The quick brown fox jumps over a lazy dog\n"), "padded": append(key[:8:8], make([]byte, 24)...),
	} {
		if !Key(placeholder) {
			t.Errorf("%s was taken", name)
		}
	}
}
