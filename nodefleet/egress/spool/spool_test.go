package spool

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
)

func must[V any](value V, err error) V {
	if err != nil {
		panic(err)
	}
	return value
}

func drain(s *Spool) (all string) {
	for end := int64(0); ; {
		lines, next, err := s.Read(end)
		if end = must(next, err); len(lines) == 0 {
			return all
		}
		all += string(lines)
	}
}

func TestLinesSurviveACrashUntilTheyAreAcknowledged(t *testing.T) {
	dir := t.TempDir()
	first := must(Open(dir, 1<<30))
	must(0, errors.Join(first.Append([]byte("one\n")), first.Append([]byte("torn"))))
	if lines, _, _ := first.Read(0); string(lines) != "one\n" {
		t.Errorf("got %q", lines)
	}
	second, want := must(Open(dir, 1<<30)), "one\n"
	for i := range 30 {
		line := fmt.Sprintln(i, strings.Repeat("x", fileSize/10))
		want += line
		must(0, second.Append([]byte(line)))
	}
	if got := drain(second); got != want || second.Pending() {
		t.Errorf("got %d bytes, want %d", len(got), len(want))
	}
	if files := must(os.ReadDir(dir)); len(files) != 1 {
		t.Errorf("%d files are left", len(files))
	}
}

func TestAFullSpoolRefusesUntilItIsRead(t *testing.T) {
	s := must(Open(t.TempDir(), 6))
	must(0, s.Append([]byte("one\n")))
	if err := s.Append([]byte("two\n")); !errors.Is(err, ErrFull) {
		t.Errorf("got %v", err)
	}
	drain(s)
	must(0, s.Append([]byte("two\n")))
}
