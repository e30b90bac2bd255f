package process

import (
	"bytes"

	"hutch.dev/hutch/internal/limits"
)

const (
	// readSize is how much is taken from a command at a time.
	readSize = 32 * limits.KiB
	// lead is how far a command may run ahead of its slowest reader. A ring may always grow to it,
	// whatever the budget, so an attached reader misses nothing.
	lead = 2 * readSize
)

// output keeps the first and the last bytes of a stream.
type output struct {
	headMax, tailMax int
	// grant reports whether the output may hold n more bytes.
	grant func(n int) bool

	head []byte
	// ring holds the byte at offset x in (x - ringBase) % len(ring). It stops growing once it has wrapped.
	ring     []byte
	ringBase int64
	total    int64
	closed   bool
}

func (o *output) size() int { return cap(o.head) + len(o.ring) }

func (o *output) write(p []byte) {
	if o.total == int64(len(o.head)) {
		n := min(len(p), o.headMax-len(o.head))
		if need := len(o.head) + n; need > cap(o.head) {
			if size := o.grown(cap(o.head), need, o.headMax); size >= need {
				o.head = append(make([]byte, 0, size), o.head...)
			} else {
				n = 0
			}
		}
		o.head, p = append(o.head, p[:n]...), p[n:]
		o.total += int64(n)
		o.ringBase = o.total
	}
	if held := o.total - o.ringBase; held <= int64(len(o.ring)) && int(held)+len(p) > len(o.ring) {
		if size := o.grown(len(o.ring), int(held)+len(p), max(o.tailMax, lead)); size > len(o.ring) {
			o.ring = append(make([]byte, 0, size), o.ring...)[:size]
		}
	}
	for len(p) > 0 {
		n := copy(o.ring[(o.total-o.ringBase)%int64(len(o.ring)):], p)
		o.total, p = o.total+int64(n), p[n:]
	}
}

// grown returns the size that a buffer may grow to.
func (o *output) grown(size, need, most int) int {
	want := min(max(2*size, need), most)
	if want <= lead || want == size || o.grant(want-size) {
		return want
	}
	return max(size, min(lead, most))
}

// appendFrom adds up to most kept bytes at or after offset to buf, and returns where they start.
// A follower gets all that the ring holds, as tailMax may be less than its lag.
func (o *output) appendFrom(buf []byte, offset int64, most int, follower bool) ([]byte, int64) {
	if offset < int64(len(o.head)) {
		return append(buf, o.head[offset:min(int(offset)+most, len(o.head))]...), offset
	}
	kept := len(o.ring)
	if !follower {
		kept = min(kept, o.tailMax)
	}
	offset = max(offset, o.ringBase, o.total-int64(kept))
	if offset >= o.total {
		return buf, offset
	}
	at := int((offset - o.ringBase) % int64(len(o.ring)))
	return append(buf, o.ring[at:min(at+min(most, int(o.total-offset)), len(o.ring))]...), offset
}

// endsWithNoSpace reports whether the last lines have the text of ENOSPC, as C, Go and Node write it.
func (o *output) endsWithNoSpace() bool {
	var last []byte
	for offset := max(0, o.total-4*limits.KiB); offset < o.total; {
		size := len(last)
		last, offset = o.appendFrom(last, offset, 4*limits.KiB, true)
		offset += int64(len(last) - size)
	}
	return bytes.Contains(last, []byte("o space left on device"))
}

// drop lets go of everything. Only a closed output is dropped.
func (o *output) drop() { o.head, o.ring, o.ringBase = nil, nil, o.total }
