package node

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"time"

	"hutch.dev/hutch/nodefleet/disk"
)

// stampGrain is more than the tick by which a file's times move.
const stampGrain = 20 * time.Millisecond

// mark stands for the files of a sandbox that is standing still, and has written all that it had.
// Nothing reaches an image without moving its time, which no guest can set.
func (c *capture) mark() (string, error) {
	mark := fmt.Sprint(c.slot.id, " ", c.claim.Handed)
	for _, id := range slices.Sorted(maps.Values(c.images)) {
		info, err := os.Stat(c.node.disks.Path(disk.ImageName(id)))
		if err != nil {
			return "", err
		}
		// Or the next write could get the same time.
		time.Sleep(min(stampGrain, stampGrain-time.Since(info.ModTime())))
		mark += fmt.Sprint(" ", info.ModTime().UnixNano())
	}
	return mark, nil
}
