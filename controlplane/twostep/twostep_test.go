package twostep

import (
	"testing"
	"time"
)

// The key, the time and the code are from RFC 6238, appendix B.
func TestACodeHoldsForItsPeriodAndTheTwoBeside(t *testing.T) {
	key, at := []byte("12345678901234567890"), time.Unix(1111111109, 0)
	const step = 0x23523EC
	for periods, want := range map[time.Duration]int64{-2: 0, -1: step, 0: step, 1: step, 2: 0} {
		if got := Step(key, " 081 804 ", at.Add(periods*period)); got != want {
			t.Errorf("%d periods later: step %d, want %d", periods, got, want)
		}
	}
	for _, wrong := range []string{"", "81804", "081805", "0818040"} {
		if Step(key, wrong, at) != 0 {
			t.Errorf("%q was taken", wrong)
		}
	}
}
