package web

import (
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

func TestALineBreaksAtAPause(t *testing.T) {
	var samples []*hutchv1.Sample
	for _, s := range [][2]int64{{5, 0}, {10, 1}, {55, 2}, {60, 4}} {
		samples = append(samples, &hutchv1.Sample{At: timestamppb.New(time.Unix(s[0], 0)), Seconds: 5, Cpu: float64(s[1])})
	}
	const want = "M0 100L60 100L120 75M600 50L660 50L720 0"
	if line, _ := (measure{value: (*hutchv1.Sample).GetCpu}).paths(samples, 4); line != want {
		t.Errorf("the line is %s, and should be %s", line, want)
	}
}
