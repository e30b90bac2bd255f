package keyed

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestTurnsAreByKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		turns := Turns[string]{Width: 2}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		var ends []func()
		for _, key := range []string{"a", "a", "b"} {
			done, _ := turns.Take(ctx, key)
			ends = append(ends, done)
		}
		if _, err := turns.Take(ctx, "a"); err == nil {
			t.Error("a third caller had a turn")
		}
		for _, done := range ends {
			done()
		}
		if len(turns.keys) != 0 {
			t.Errorf("left behind: %v", turns.keys)
		}
	})
}

func TestAFlightIsSharedUnlessItsCallerLeaves(t *testing.T) {
	failure := errors.New("its own")
	for leaves, want := range map[bool]error{false: failure, true: nil} {
		synctest.Test(t, func(t *testing.T) {
			var flights Flights[string, int]
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			go flights.Do(ctx, "key", func() (int, error) { //nolint:errcheck // The second caller's is checked.
				if time.Sleep(time.Second); leaves {
					cancel()
				}
				return 0, failure
			})
			synctest.Wait()
			if _, err := flights.Do(t.Context(), "key", func() (int, error) { return 1, nil }); !errors.Is(err, want) {
				t.Errorf("got %v, want %v", err, want)
			}
		})
	}
}
