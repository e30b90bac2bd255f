package egress

import (
	"errors"
	"io"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/netpolicy"
	"hutch.dev/hutch/internal/netrecord"
	"hutch.dev/hutch/internal/policy"
	nodev1 "hutch.dev/hutch/proto/hutch/node/v1"
)

const delivered = "a-delivered-value"

// asking returns a door that has no network, under a policy by which every connection waits.
func asking(t *testing.T) *Door {
	s, err := Open(t.TempDir(), Config{}, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { s.Close() })
	s.Renew()
	d := s.NewDoor(t.TempDir())
	if err := d.Set(&nodev1.Bundle{
		Version: 1, Circumstances: []byte("{}"), Policies: []*nodev1.PolicyLayer{{Level: "org", Version: 1, Source: "version: 1\ndefault: approval_required"}},
		Loans: []*nodev1.Loan{{Name: "PIN", Placeholder: "placeholder", Value: delivered, Delivered: true}},
	}); err != nil {
		t.Fatal(err)
	}
	return d
}

// connect returns why a connection was refused, or "".
func connect(t *testing.T, d *Door) string {
	f := d.newFlow(t.Context(), netrecord.TCP, netpolicy.Target{Name: delivered + ".test", Port: 443}, "")
	defer f.end()
	if f.admit(func() bool { return false }) {
		return ""
	}
	return f.why().Rule
}

func TestAPetitionThatNobodyAnswersIsDenied(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, why := asking(t), make(chan string)
		go func() { why <- connect(t, d) }()
		petitions := &d.service.Petitions
		first := petitions.List(t.Context()).Fresh
		if len(first) != 1 || len(petitions.List(t.Context()).Fresh) != 0 {
			t.Fatal("a petition is not handed out once")
		}
		if time.Sleep(handAgain); len(petitions.List(t.Context()).Fresh) != 1 {
			t.Error("it is not handed out again")
		}
		if got := <-why; got != unanswered.Rule {
			t.Error(got)
		}
		lines, _, _ := d.service.Spool.Read(0)
		records, _ := netrecord.Latest(lines)
		if r := records[0]; r.Actions[0].Name != policy.EgressConnect || r.PolicyRule != "org: default" || r.Policies[0] != "org@1" || !strings.Contains(string(lines), `"held"`) {
			t.Errorf("%s", lines)
		}
		if strings.Contains(string(lines)+first[0].Summary+first[0].Details[1].Value, delivered) {
			t.Error("a delivered value is shown")
		}
	})
}

func TestHeldFlowsAreBoundedAndKeepASandboxBusy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, results := asking(t), make(chan string, limits.HeldFlows+1)
		var all sync.WaitGroup
		for range cap(results) {
			all.Go(func() { results <- connect(t, d) })
		}
		synctest.Wait()
		petitions := &d.service.Petitions
		for _, p := range petitions.List(t.Context()).Fresh {
			petitions.Answer(&answer{Id: p.Id, Verdict: nodev1.AnswerPetitionRequest_VERDICT_PENDING, ApprovalId: "a"})
		}
		time.Sleep(2 * answerPatience)
		if d.Busy(); !d.Busy() || len(results) != 1 || <-results != tooManyHeld.Rule {
			t.Fatal("all but one should still be waiting")
		}
		for id := range petitions.List(t.Context()).Waiting {
			petitions.Answer(&answer{Id: id, Verdict: nodev1.AnswerPetitionRequest_VERDICT_ALLOWED, ApprovalId: "a"})
			petitions.Answer(&answer{Id: id, Verdict: nodev1.AnswerPetitionRequest_VERDICT_DENIED, Reason: "too late"})
			if why := <-results; why != "" {
				t.Error(why)
			}
		}
		if all.Wait(); d.Busy() || d.held.Load() != 0 {
			t.Error("something is still held")
		}
	})
}

func TestHeldBodiesHaveBudgets(t *testing.T) {
	d := asking(t)
	for taken, most := range map[interface{ Add(int64) int64 }]int64{&d.heldBytes: limits.HeldBySandbox, &d.service.heldBytes: limits.HeldByNode} {
		taken.Add(most - 4)
		fits, err := d.holdBody(strings.NewReader("four"))
		if text, _ := io.ReadAll(fits.open()); err != nil || string(text) != "four" {
			t.Errorf("%q, %v", text, err)
		}
		over, err := d.holdBody(strings.NewReader("1"))
		fits.close()
		if over.close(); !errors.Is(err, errNoRoom) || taken.Add(4-most) != 0 {
			t.Error(err)
		}
	}
	if _, err := (&heldBody{door: d, size: limits.HeldBody}).Write([]byte{0}); !errors.Is(err, errBodyTooLarge) {
		t.Error(err)
	}
}

func TestWhatAnApproverSeesOfABody(t *testing.T) {
	d := asking(t)
	for body, want := range map[string]string{
		"a\x00\xff": `It is binary, and is shown with escapes."a\x00\xff"`,
		strings.Repeat(".", limits.ShownBody-4) + delivered: "...****",
		strings.Repeat("€", limits.ShownBody):               "€€",
	} {
		held, _ := d.holdBody(strings.NewReader(body))
		e := newExhibit(d.bundle, "", "")
		e.addBody(held, "")
		held.close()
		if got := e.details[1].Value + e.details[2].Value; !strings.HasSuffix(got, want) || strings.Contains(got, "It is cut") != (len(body) > limits.ShownBody) {
			t.Errorf("%.200s, want %s", got, want)
		}
	}
}

func TestARepositoryHasOneName(t *testing.T) {
	for _, path := range []string{"/acme/app", "/Acme/App.GIT", "/acme/app/.git", "/acme/app.git/.git"} {
		if name := repositoryOf(path + "/git-receive-pack"); name != "acme/app" {
			t.Errorf("%s is %s", path, name)
		}
	}
}
