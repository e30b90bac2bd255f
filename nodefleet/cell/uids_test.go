package cell

import (
	"os"
	"path/filepath"
	"testing"

	"hutch.dev/hutch/internal/safefile"
)

func TestARangeIsTakenForAsLongAsItsOwnerExists(t *testing.T) {
	path, first, second := filepath.Join(t.TempDir(), "range"), t.TempDir(), t.TempDir()
	expect := func(when, owner string, want bool) {
		t.Helper()
		if got, err := reserve(path, owner); got != want || err != nil {
			t.Errorf("%s: got %t, %v", when, got, err)
		}
	}
	lock, err := safefile.TryLock(path)
	if err != nil {
		t.Fatal(err)
	}
	expect("while an older Hutch's sandbox holds it", first, false)
	lock.Close()
	expect("free", first, true)
	expect("taken", second, false)
	if err := os.Remove(first); err != nil {
		t.Fatal(err)
	}
	expect("once its owner has gone", second, true)
}
