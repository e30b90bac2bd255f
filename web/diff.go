package web

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"hutch.dev/hutch/internal/limits"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// Changes is a page of how a revision differs from its first parent.
type Changes struct {
	Revision *hutchv1.Revision
	Parent   string
	List     []Change
	NextURL  string
}

// Change is one path's, with its lines or a note on why they aren't shown.
type Change struct {
	*hutchv1.Change
	Note           string
	lines          []diffLine
	added, removed int
}

// diffLine has the kind "hunk", "same", "added" or "removed". A number is zero on the side that lacks the line.
type diffLine struct {
	kind, text    string
	before, after int
}

const diffContext = 3

// Compare gives a change the lines at which two texts differ.
func (c *Change) Compare(before, after string) {
	diff, err := udiff.ToUnifiedDiff("", "", before, udiff.Lines(before, after), diffContext)
	if err != nil {
		c.Note = "Its lines could not be compared."
		return
	}
	for _, hunk := range diff.Hunks {
		// Counted here from the lines before, as the library's ToLine leaves out those that join two edits.
		from, to := hunk.FromLine, hunk.FromLine+c.added-c.removed
		if from > 1 {
			c.add(diffLine{kind: "hunk"})
		}
		for _, l := range hunk.Lines {
			switch l.Kind {
			case udiff.Delete:
				c.add(diffLine{"removed", l.Content, from, 0})
				from, c.removed = from+1, c.removed+1
			case udiff.Insert:
				c.add(diffLine{"added", l.Content, 0, to})
				to, c.added = to+1, c.added+1
			default:
				c.add(diffLine{"same", l.Content, from, to})
				from, to = from+1, to+1
			}
		}
	}
}

func (c *Change) add(l diffLine) {
	if len(c.lines) == limits.DiffLines {
		c.Note = fmt.Sprintf("Only the first %d lines are shown.", limits.DiffLines)
		return
	}
	text, ended := strings.CutSuffix(l.text, "\n")
	if len(text) > limits.DiffLine {
		text = strings.ToValidUTF8(text[:limits.DiffLine], "") + " … (cut)"
	}
	l.text = text
	if c.lines = append(c.lines, l); !ended && l.kind != "same" && l.kind != "hunk" {
		c.add(diffLine{kind: "hunk", text: "No line break at the end"})
	}
}

// RevisionTitle is the start of a revision's message.
func RevisionTitle(r *hutchv1.Revision) string {
	first, _, _ := strings.Cut(strings.TrimSpace(r.Message), "\n")
	return cmp.Or(fmt.Sprintf("%.100s", first), "No message")
}

func describeFile(f *hutchv1.RevisionFile) string {
	switch f.GetType() {
	case "":
		return ""
	case "symlink":
		return "symlink to " + f.SymlinkTarget
	case "file":
		return fmt.Sprintf("%s, mode %04o", byteCount(f.Size), f.Mode)
	}
	return fmt.Sprintf("%s, mode %04o", f.Type, f.Mode)
}

func (c Change) describe() string {
	before, after := describeFile(c.Before), describeFile(c.After)
	if before == "" || after == "" || before == after {
		return cmp.Or(before, after)
	}
	return before + " → " + after
}

func lineNumber(n int) string {
	if n == 0 {
		return ""
	}
	return fmt.Sprint(n)
}
