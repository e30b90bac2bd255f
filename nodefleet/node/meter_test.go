package node

import (
	"testing"
	"time"

	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/nodefleet/box"
	"hutch.dev/hutch/nodefleet/egress"
)

func TestSamplesAreRatesAndBounded(t *testing.T) {
	type someBox struct{ box.Box }
	r := reading{at: time.Now(), box: &someBox{}, door: &egress.Door{}, cpu: time.Hour}
	m := meter{last: r}
	next := func() sample {
		r.at, r.cpu, r.sent = r.at.Add(4*time.Second), r.cpu+time.Second, r.sent+400
		m.add(r)
		return m.samples[len(m.samples)-1]
	}
	for range 2 * limits.Samples {
		if s := next(); s.cpu != 0.25 || s.sent != 100 || s.seconds != 4 {
			t.Fatalf("a sample is %+v", s)
		}
	}
	if len(m.samples) != limits.Samples || m.samples[0].unixMilli != r.at.Add(-(limits.Samples-1)*4*time.Second).UnixMilli() {
		t.Errorf("it keeps %d samples, from %+v", len(m.samples), m.samples[0])
	}
	r.box, r.door, r.cpu, r.sent = &someBox{}, &egress.Door{}, 0, 0
	if s := next(); s.cpu != 0 || s.sent != 100 {
		t.Errorf("once its counters have started again, a sample is %+v", s)
	}
}
