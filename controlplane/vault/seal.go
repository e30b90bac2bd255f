package vault

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"errors"
)

const (
	keySize = 32
	// sealVersion is followed by a random nonce, and AES-256-GCM's output.
	sealVersion = 1
)

// key seals values. Each is bound to a label, so that one can't be moved to another's place.
type key struct{ aead func() cipher.AEAD }

func newKey(bytes []byte) key {
	block, err := aes.NewCipher(bytes)
	if err != nil || len(bytes) != keySize {
		panic("a key has 32 bytes")
	}
	aead, _ := cipher.NewGCMWithRandomNonce(block)
	return key{func() cipher.AEAD { return aead }} // A closure can't be printed.
}

func randomKey() []byte {
	bytes := make([]byte, keySize)
	rand.Read(bytes)
	return bytes
}

func (k key) seal(label string, plain []byte) []byte {
	return k.aead().Seal([]byte{sealVersion}, nil, plain, []byte(label)) // This AEAD makes its own random nonce.
}

func (k key) open(label string, sealed []byte) ([]byte, error) {
	if len(sealed) == 0 || sealed[0] != sealVersion {
		return nil, errors.New("a sealed value has a version that this Hutch doesn't read")
	}
	plain, err := k.aead().Open(nil, nil, sealed[1:], []byte(label))
	if err != nil {
		return nil, errors.New("a sealed value is damaged, or belongs to another key or place")
	}
	return plain, nil
}
