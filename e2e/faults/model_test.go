package faults

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// The places of files, below /. Commands run in the first.
const home, workspace, volume = "home/user/", "workspace/", "mnt/data/"

// entry is a file that has been asked for. Nothing ever changes or removes one, so a request that arrives late does no harm.
type entry struct {
	size int
	// byCommand means that a command appends it, so that a second run would show.
	byCommand bool
	// sure is false while it is in doubt, and may or may not be there.
	sure bool
	// It was made or seen between these. They are zero for one that the sandbox began with.
	sent, acknowledged time.Time
}

// tree is what a sandbox, a snapshot, a revision or a volume should have, by path.
type tree map[string]entry

func content(path string, size int) string { return strings.Repeat(path+"\n", size) }

func sum(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }

// part returns the files below prefix, as something that begins with them has them.
func (t tree) part(prefix string) tree {
	part := tree{}
	for path, e := range t {
		if e.sent, e.acknowledged = (time.Time{}), (time.Time{}); strings.HasPrefix(path, prefix) {
			part[path] = e
		}
	}
	return part
}

// forgive puts in doubt what a loss may take: all that was acknowledged after safe, by the copy that was given up at until.
func (t tree) forgive(safe, until time.Time) {
	for path, e := range t {
		if e.acknowledged.After(safe) && e.sent.Before(until) {
			e.sure = false
			t[path] = e
		}
	}
}

// judge takes the SHA-256 of each file that is there.
func (t tree) judge(found map[string]string) (problems []string) {
	for _, path := range slices.Sorted(maps.Keys(t)) {
		e, got := t[path], found[path]
		switch want := content(path, e.size); {
		case got == sum(want), !e.sure && (got == "" || e.byCommand && got == sum("")):
		case got == "":
			problems = append(problems, fmt.Sprintf("%s is lost, which was acknowledged at %s", path, e.acknowledged.UTC().Format("15:04:05.000")))
		case got == sum(want+want):
			problems = append(problems, "the command for "+path+" ran twice")
		default:
			problems = append(problems, fmt.Sprintf("%s is damaged (empty: %v, acknowledged: %v)", path, got == sum(""), e.sure))
		}
	}
	for path := range found {
		if _, known := t[path]; !known {
			problems = append(problems, path+" was never written here")
		}
	}
	return problems
}

// learn ends the doubt about what has been seen.
func (t tree) learn(found map[string]string, sent, acknowledged time.Time) {
	for path, e := range t {
		if !e.sure && found[path] == sum(content(path, e.size)) {
			e.sure, e.sent, e.acknowledged = true, sent, acknowledged
			t[path] = e
		}
	}
}
