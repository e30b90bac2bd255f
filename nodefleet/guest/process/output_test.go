package process

import (
	"bytes"
	"math/rand/v2"
	"testing"
)

// Whatever the limits and the budget, an output gives back true bytes at true offsets.
func TestOutputAgainstTheWholeStream(t *testing.T) {
	source := make([]byte, 1<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(source)
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		size := func() int { return random.IntN(1 << random.IntN(19)) }
		generous := seed%2 == 0
		o := output{headMax: size(), tailMax: 1 + size(), grant: func(int) bool { return generous || random.IntN(3) == 0 }}
		whole := source[:random.IntN(1<<random.IntN(21))]
		read := func(from int64, follower bool) (kept []byte) {
			for from < o.total {
				piece, at := o.appendFrom(nil, from, lead, follower)
				if len(piece) == 0 || !bytes.Equal(piece, whole[at:at+int64(len(piece))]) {
					t.Fatalf("seed %d: wrong bytes at %d", seed, at)
				}
				kept, from = append(kept, piece...), at+int64(len(piece))
			}
			return kept
		}

		for rest := whole; len(rest) > 0; {
			n := min(len(rest), 1+random.IntN(readSize))
			o.write(rest[:n])
			rest = rest[n:]
			if lag := min(o.total, lead); int64(len(read(o.total-lag, true))) != lag {
				t.Fatalf("seed %d: a follower missed bytes at %d", seed, o.total)
			}
		}

		want := whole
		if len(whole) > o.headMax+o.tailMax {
			want = append(bytes.Clone(whole[:o.headMax]), whole[len(whole)-o.tailMax:]...)
		}
		if got := read(0, false); generous && !bytes.Equal(got, want) {
			t.Errorf("seed %d: kept %d bytes, want %d", seed, len(got), len(want))
		}
		if o.size() > o.headMax+max(o.tailMax, lead) {
			t.Errorf("seed %d: holds %d bytes", seed, o.size())
		}
	}
}
