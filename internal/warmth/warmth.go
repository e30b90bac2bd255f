// Package warmth has the short keys by which a node says what it has at hand. Two that collide only mislead a preference.
package warmth

import "strings"

// Most is how many a node reports.
const Most = 1024

// Layer is the key of a cached layer.
func Layer(scope, digest string) uint64 {
	return mix(mix(offset, scope), strings.TrimPrefix(digest, "sha256:"))
}

// Pool is the key of a box that is ready. A built-in template has no scope.
func Pool(scope, digest string, vcpu, memoryMiB, diskMiB int32) uint64 {
	key := Layer(scope, digest)
	for _, n := range [...]int32{vcpu, memoryMiB, diskMiB} {
		key = (key ^ uint64(n)) * prime
	}
	return key
}

// These are FNV-1a's. hash/fnv would allocate on a create's path.
const offset, prime = 14695981039346656037, 1099511628211

func mix(key uint64, text string) uint64 {
	for i := range len(text) {
		key = (key ^ uint64(text[i])) * prime
	}
	return key
}
