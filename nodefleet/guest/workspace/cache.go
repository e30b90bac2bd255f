package workspace

import (
	"crypto/sha256"
	"hash/maphash"
	"maps"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// racy is well over a tick of the clock that stamps files. A second change within one tick leaves a file's times alone.
	racy = 100 * time.Millisecond
	// maxCached keeps the cache under 30 MiB. Files beyond it are read at every scan.
	maxCached = 400_000
)

// cache has the hashes of files, for as long as nothing that stat says of them changes.
type cache struct {
	sums map[uint64]cached
	// round tells what the present scan has met from what it has not.
	round uint32
}

type cached struct {
	sum   [sha256.Size]byte
	round uint32
}

var seed = maphash.MakeSeed()

// key is a hash, as the fields themselves would double the cache. An overlay's inodes are unique only with their device.
func key(stat *unix.Stat_t) uint64 {
	return maphash.Comparable(seed, [...]int64{stat.Size, stat.Mtim.Nano(), stat.Ctim.Nano(), int64(stat.Ino), int64(stat.Dev)})
}

func (c *cache) get(stat *unix.Stat_t) ([sha256.Size]byte, bool) {
	k := key(stat)
	found, ok := c.sums[k]
	if ok {
		c.sums[k] = cached{found.sum, c.round}
	}
	return found.sum, ok
}

// put takes the hash of a file that was read from the time began, unless it could change again unseen.
func (c *cache) put(stat *unix.Stat_t, sum [sha256.Size]byte, began time.Time) {
	if began.Sub(time.Unix(stat.Ctim.Unix())) > racy {
		c.prime(stat, sum)
	}
}

// prime takes the hash of a file whose next change is sure to show.
func (c *cache) prime(stat *unix.Stat_t, sum [sha256.Size]byte) {
	if c.sums == nil {
		c.sums = map[uint64]cached{}
	}
	if len(c.sums) < maxCached {
		c.sums[key(stat)] = cached{sum, c.round}
	}
}

// sweep forgets the files that this round has not met.
func (c *cache) sweep() {
	maps.DeleteFunc(c.sums, func(_ uint64, found cached) bool { return found.round != c.round })
}
