package audit

import (
	"testing"
	"time"
)

func FuzzWhatPeopleType(f *testing.F) {
	for _, seed := range []string{"7D", "90m", "2026-01-31 14:00", "2026-01-31t14:00:00z", `{"data": {"v": 1, "kind": "checkpoint"}}`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if at, err := ParseTime(text, time.UTC); err == nil && (at.Year() < 0 || at.Year() > 9999) {
			t.Fatalf("%q is %v", text, at)
		} else if r, err := ParseCheckpoint([]byte(text)); err == nil {
			t.Fatalf("%+v passes for signed", r)
		}
	})
}
