package store

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"sync"

	"github.com/klauspost/compress/zstd"

	"hutch.dev/hutch/internal/limits"
)

const (
	keySize = 32
	// objectVersion is followed by a random nonce, and AES-256-GCM's output for a zstd frame. Each object has a key of its
	// own, which its name determines, so it opens under no other name.
	objectVersion = 1
	maxObject     = 16 * limits.MiB
)

// None starts a goroutine, as they are only given whole buffers.
var (
	compressor = sync.OnceValue(func() *zstd.Encoder {
		e, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedBetterCompression), zstd.WithEncoderCRC(false), zstd.WithWindowSize(maxChunk))
		return e
	})
	// quickCompressor is for what is large, and that someone waits for.
	quickCompressor = sync.OnceValue(func() *zstd.Encoder {
		e, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderCRC(false), zstd.WithWindowSize(maxChunk))
		return e
	})
	decompressor = sync.OnceValue(func() *zstd.Decoder {
		d, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(0), zstd.WithDecoderMaxMemory(maxObject))
		return d
	})
)

// keys derives everything from a store key. A closure can't be printed.
type keys struct {
	mac        func(purpose string, data []byte) []byte
	compressor func() *zstd.Encoder
}

func newKeys(key []byte) keys {
	return keys{func(purpose string, data []byte) []byte {
		h := hmac.New(sha256.New, key)
		h.Write([]byte(purpose + "\x00"))
		h.Write(data)
		return h.Sum(nil)
	}, compressor}
}

func (k keys) contentName(data []byte) string { return hex.EncodeToString(k.mac("content", data)) }

// Name returns the name of the object that label stands for. A label must determine the content, as a digest does.
func (k keys) Name(label string) string { return hex.EncodeToString(k.mac("label", []byte(label))) }

func (k keys) cipher(name string) cipher.AEAD {
	block, _ := aes.NewCipher(k.mac("key", []byte(name)))
	aead, _ := cipher.NewGCMWithRandomNonce(block)
	return aead
}

func (k keys) seal(name string, plain []byte) []byte {
	packed := k.compressor().EncodeAll(plain, make([]byte, 0, len(plain)/2))
	return k.cipher(name).Seal(append(make([]byte, 0, len(packed)+64), objectVersion), nil, packed, nil) // This AEAD makes its own random nonce.
}

func (k keys) open(name string, sealed []byte) ([]byte, error) {
	if len(sealed) == 0 {
		return nil, errors.New("it is missing")
	} else if sealed[0] != objectVersion {
		return nil, errors.New("it has a version that this Hutch doesn't read")
	}
	packed, err := k.cipher(name).Open(nil, nil, sealed[1:], nil)
	if err != nil {
		return nil, errors.New("it fails its check")
	}
	return decompressor().DecodeAll(packed, nil)
}
