package doctor

import (
	"fmt"
	"os"
	"path/filepath"

	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/nodefleet/box"
	"hutch.dev/hutch/nodefleet/disk"
)

// Where sandboxes' files would be.

// existing returns the data directory, or the nearest one above it that exists.
func (h Host) existing() string {
	dir, _ := filepath.Abs(h.DataDir)
	for _, err := os.Stat(dir); err != nil && dir != "/"; _, err = os.Stat(dir) {
		dir = filepath.Dir(dir)
	}
	return dir
}

func checkReflink(h Host) Finding {
	if dir := h.existing(); !disk.CanClone(dir) {
		return problem("reflink", "none in "+dir+", so disks go through an xfs image on a loop device", "put --data-dir on xfs or btrfs")
	}
	return fine("reflink", "in "+h.existing())
}

func checkFreeDisk(h Host) Finding { return judgeFreeDisk(h.existing(), disk.Free(h.existing())) }

func judgeFreeDisk(dir string, bytes int64) Finding {
	const fix = "free some space, or choose another --data-dir"
	// A disk pool takes nine tenths of what is free.
	detail, disks := fmt.Sprintf("%.1f GiB in %s", float64(bytes)/(1<<30), dir), bytes/10*9/(limits.DefaultDiskMiB*limits.MiB)
	switch {
	case disks < 1:
		return problem("free disk", detail+", too little for one sandbox of the default size", fix, box.Runtimes...)
	case disks < 5:
		return problem("free disk", detail+", which a few sandboxes could fill", fix)
	}
	return fine("free disk", detail)
}
