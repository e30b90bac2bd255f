package controlplane

import (
	"fmt"
	"strings"
	"testing"

	"hutch.dev/hutch/internal/limits"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

func printed(text string) *hutchv1.BuildEvent {
	return &hutchv1.BuildEvent{Event: &hutchv1.BuildEvent_Output{Output: []byte(text)}}
}

func TestALogIsTakenInWholeLines(t *testing.T) {
	var l buildLog
	l.add(printed("one\ntw"))
	first := l.take(false)
	l.add(printed("o"))
	l.add(&hutchv1.BuildEvent{Event: &hutchv1.BuildEvent_Step{Step: &hutchv1.BuildStep{Line: 2, Instruction: "RUN x", Cached: true}}})
	l.add(printed("end"))
	if got := strings.Join([]string{first, l.take(false), l.take(true)}, "|"); got != "one\n|two\n[line 2] RUN x (cached)\n|end" {
		t.Errorf("got %q", got)
	}
}

func TestALongLogKeepsItsStartAndItsEnd(t *testing.T) {
	for _, lines := range []int{limits.BuildLog/7 + 100, limits.BuildLog / 3} {
		var l buildLog
		var all, kept strings.Builder
		for i := range lines {
			line := fmt.Sprintf("%06d\n", i)
			l.add(printed(line))
			all.WriteString(line)
			kept.WriteString(l.take(false))
		}
		kept.WriteString(l.take(true))
		start, rest, cut := strings.Cut(kept.String(), "[The log is too long to keep. ")
		count, end, _ := strings.Cut(rest, " bytes are left out here.]\n")
		if cut != (all.Len() > limits.BuildLog+limits.BuildLogTail) || !cut && start != all.String() {
			t.Errorf("of %d bytes, %d are kept", all.Len(), kept.Len())
		} else if cut && (!strings.HasPrefix(all.String(), start) || !strings.HasSuffix(all.String(), end) || len(end) < limits.BuildLogTail-7 ||
			len(start)+len(end) > limits.BuildLog+limits.BuildLogTail || count != fmt.Sprint(all.Len()-len(start)-len(end))) {
			t.Errorf("of %d bytes, %d and %d are kept, and %s left out", all.Len(), len(start), len(end), count)
		}
	}
}
