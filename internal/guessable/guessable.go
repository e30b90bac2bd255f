// Package guessable tells a key that was drawn at random from one that somebody typed or left as a placeholder.
package guessable

import (
	"bytes"
	"crypto/sha256"
	"slices"
)

const least = 32

// words are those whose digest people take for a key.
var words = []string{"", "changeme", "change-me", "default", "example", "hutch", "password", "pepper", "secret", "test"}

// Key reports whether key is short, is text, or has a pattern. A random one does less than once in 10^12.
func Key(key []byte) bool {
	if len(key) < least {
		return true
	}
	values, steps, text := map[byte]bool{}, map[byte]bool{}, true
	for i, b := range key[1:] {
		values[b], steps[b-key[i]] = true, true
	}
	for _, b := range bytes.TrimRight(key, "\x00\r\n") {
		text = text && b >= ' ' && b <= '~'
	}
	return text || len(values) <= least/2 || len(steps) <= least/2 || slices.ContainsFunc(words, func(word string) bool {
		return [sha256.Size]byte(key) == sha256.Sum256([]byte(word)) || [sha256.Size]byte(key) == sha256.Sum256([]byte(word+"\n"))
	})
}
