package egress

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/netpolicy"
	"hutch.dev/hutch/internal/policy"
	"hutch.dev/hutch/nodefleet/egress/gitwire"
)

const receivePack = "git-receive-pack"

func (q *request) isPush() bool { return q.push != nil && len(q.push.Refs) > 0 }

// mayPush errs on the side of yes: it is true for all that a lenient server would take for a push.
func (q *request) mayPush() bool {
	if q.in.ContentLength == 0 {
		return false
	}
	return strings.Contains(strings.ToLower(q.path+" "+netpolicy.LoosePath(q.path)+" "+q.header("Content-Type")), receivePack)
}

// spelt reports whether the request is written as git writes it, with a path that has only one reading.
func (q *request) spelt(method, end, query string) bool {
	decoded, _ := url.PathUnescape(q.path)
	return slices.Equal(q.methods, []string{method}) && q.in.URL.RawQuery == query && q.header("Upgrade") == "" && strings.HasSuffix(q.path, end) &&
		decoded == netpolicy.LoosePath(q.path) && strings.Count(decoded, "/") == strings.Count(q.path, "/") && !strings.ContainsAny(decoded, "?#")
}

func repositoryOf(path string) string {
	return strings.ToValidUTF8(policy.Repository(strings.TrimSuffix(strings.ToLower(netpolicy.LoosePath(path)), receivePack)), "\uFFFD")
}

// readPush reads a push's commands, and refuses what may be a push and can't be read, if a rule could be about it.
func (q *request) readPush() bool {
	if !q.mayPush() {
		return true
	}
	err := errors.New("it is not a POST to a plain path that ends in /" + receivePack)
	if q.spelt(http.MethodPost, "/"+receivePack, "") {
		var start bytes.Buffer
		q.push, err = gitwire.Read(io.TeeReader(q.in.Body, &start), q.header("Content-Encoding"))
		q.body = io.MultiReader(&start, q.in.Body)
	}
	return err == nil || q.flow.require(func(b *bundle) netpolicy.Verdict {
		return unless(b.stack.Opens(q.target.Name), netpolicy.Denied("it looks like a git push, and "+err.Error(), "Push with git, and fewer refs at once."))
	})
}

func (q *request) showPush() *exhibit {
	var names, updates []string
	for _, ref := range q.push.Refs {
		update := fmt.Sprintf("update %s from %s to %s", ref.Name, ref.Old, ref.New)
		if ref.Delete {
			update = fmt.Sprintf("delete %s, which is at %s", ref.Name, ref.Old)
		} else if ref.Create {
			update = fmt.Sprintf("create %s at %s", ref.Name, ref.New)
		}
		names, updates = append(names, ref.Name), append(updates, update)
	}
	if len(names) > 3 {
		names = append(names[:3], fmt.Sprintf("and %d more", len(names)-3))
	}
	b, repository := q.flow.bundle, strings.TrimSuffix(q.path, "/"+receivePack)
	e := newExhibit(b, policy.GitPush, b.redact(fmt.Sprintf("git push to %s%s: %s", q.target.Host(), repository, strings.Join(names, ", "))))
	e.add("Repository", q.origin()+repository)
	if q.target.Name == "" {
		e.add("Host", q.in.Host)
	}
	e.add("Ref updates", strings.Join(updates, "\n"))
	e.add("Push options", strings.Join(q.push.Options, "\n"))
	return e.seal()
}

// excused lets one approval cover all the requests of a push.
func (q *request) excused(d policy.Decision) (approvalID string, ok bool) {
	if q.isPush() {
		approvalID = q.door.repeats.take(string(q.showPush().digest), d)
		return approvalID, approvalID != ""
	}
	advertisement := q.in.ContentLength == 0 && q.spelt(http.MethodGet, "/info/refs", "service="+receivePack)
	return "", (advertisement || q.push != nil) && q.flow.bundle.stack.ExcusesPushTo(q.target.Name, d)
}

// answered notes an approved push that its server wants credentials for.
func (q *request) answered(status int) {
	if status == http.StatusUnauthorized && q.isPush() {
		if p := q.hearing.passed.Load(); p.approvalID != "" {
			q.door.repeats.add(string(q.showPush().digest), p.approvalID, q.hearing.decision)
		}
	}
}

// repeatWithin is how long git has to find its credentials.
const repeatWithin = 5 * time.Minute

// repeats are the pushes that may be sent once more, by digest.
type repeats struct {
	mu     sync.Mutex
	pushes map[string]repeat
}

type repeat struct {
	approvalID string
	decision   policy.Decision
	until      time.Time
	taken      bool
}

func (r *repeats) add(digest, approvalID string, d policy.Decision) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.pushes == nil {
		r.pushes = map[string]repeat{}
	}
	next := repeat{approvalID: approvalID, decision: d, until: time.Now().Add(repeatWithin)}
	// One 401 after another doesn't keep an approval alive.
	if earlier := r.pushes[digest]; earlier.approvalID == approvalID {
		next.until = earlier.until
	}
	maps.DeleteFunc(r.pushes, func(_ string, old repeat) bool { return time.Now().After(old.until) })
	if len(r.pushes) < limits.HeldFlows {
		r.pushes[digest] = next
	}
}

// take returns the approval, unless a rule asks now that did not then.
func (r *repeats) take(digest string, d policy.Decision) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	found := r.pushes[digest]
	if found.taken || time.Now().After(found.until) || slices.ContainsFunc(d.Asking, func(rule string) bool { return !slices.Contains(found.decision.Asking, rule) }) {
		return ""
	}
	found.taken = true
	r.pushes[digest] = found
	return found.approvalID
}
