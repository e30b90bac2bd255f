package egress

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/netpolicy"
	"hutch.dev/hutch/internal/netrecord"
	"hutch.dev/hutch/internal/policy"
	"hutch.dev/hutch/nodefleet/egress/gitwire"
)

var (
	tooIntricate = netpolicy.Denied(fmt.Sprintf("its path is over %d bytes, or it names many methods", limits.JudgedPath), "Send a simpler request.")
	loansChanged = netpolicy.Denied("the sandbox's secrets changed while it was held", "Send it again.")
)

// request is one that is read, on its way through the policies.
type request struct {
	*exchange
	flow *flow
	in   *http.Request
	// path is normal, and methods has the request's own first.
	path    string
	methods []string
	// body is what is left to send of it, if any has been read.
	body io.Reader
	held *heldBody
	// push is set for one, and for git's probe.
	push    *gitwire.Push
	hearing *hearing
	// status is that of a refusal.
	status int
}

// methodsOf returns a request's own, and any that it asks the server to take it for.
func methodsOf(r *http.Request) []string {
	var overrides []string
	for _, override := range slices.Concat(r.Header["X-Http-Method-Override"], r.Header["X-Http-Method"], r.Header["X-Method-Override"], r.URL.Query()["_method"]) {
		if override = strings.ToUpper(override); override != r.Method {
			overrides = append(overrides, override)
		}
	}
	return append([]string{r.Method}, slices.Compact(slices.Sorted(slices.Values(overrides)))...)
}

// simple bounds what a policy is to judge.
func (q *request) simple(b *bundle) netpolicy.Verdict {
	return unless(len(q.methods) > 2 && len(b.stack) > 0 || len(q.path) > limits.JudgedPath && b.stack.Opens(q.target.Name), tooIntricate)
}

// actions returns the request under each of its methods, and in both readings of its path.
func (q *request) actions(push *gitwire.Push, secrets []string) (actions []policy.Action) {
	host := q.target.Host()
	if push != nil && len(push.Refs) > 0 {
		actions = append(actions, policy.Action{Name: policy.GitPush, Attributes: map[string]any{"host": host, "repository": repositoryOf(q.path), "refs": push.Refs}})
	}
	var uses []policy.Action
	for _, method := range q.methods[:min(len(q.methods), 2)] {
		for _, path := range slices.Compact([]string{q.path, strings.ToValidUTF8(netpolicy.LoosePath(q.path), "\uFFFD")}) {
			method := strings.ToUpper(method)
			actions = append(actions, policy.Action{Name: policy.EgressHTTP, Attributes: map[string]any{
				"host": host, "port": q.target.Port, "method": method, "path": path, "query": q.in.URL.RawQuery, "tls": q.opened, "secrets": secrets,
			}})
			for _, name := range secrets {
				uses = append(uses, policy.Action{Name: policy.SecretUse, Attributes: map[string]any{"name": name, "host": host, "method": method, "path": path}})
			}
		}
	}
	return append(actions, uses...)
}

// admit holds the request for as long as a policy has it wait. The path is as it will be sent.
func (q *request) admit(path string, secrets []string) bool {
	q.hearing = &hearing{
		flow: q.flow, actions: sync.OnceValue(func() []policy.Action { return q.actions(q.push, secrets) }), costly: true,
		gone:    func() bool { return q.in.Context().Err() != nil || hungUp(q.guest) },
		excused: q.excused,
		show: func() *exhibit {
			if !q.holdBody() {
				return nil
			} else if q.isPush() {
				return q.showPush()
			}
			return q.show(path, secrets)
		},
	}
	q.flow.describe(q.hearing.actions)
	return q.hearing.hold()
}

func (q *request) holdBody() bool {
	err := errBodyTooLarge
	if q.in.ContentLength <= limits.HeldBody {
		q.held, err = q.door.holdBody(cmp.Or[io.Reader](q.body, q.in.Body))
	}
	switch {
	case err == nil:
		q.body = q.held.open()
	case errors.Is(err, errBodyTooLarge):
		q.status = http.StatusRequestEntityTooLarge
		q.flow.deny(netpolicy.Denied(err.Error(), "Send it in parts, or have the rule changed."))
	case errors.Is(err, errNoRoom):
		q.status = http.StatusServiceUnavailable
		q.flow.deny(netpolicy.Denied(err.Error(), "Try again when others have been decided."))
	default:
		q.flow.deny(netpolicy.Denied("its body broke off while it was held", "Send it again."))
	}
	return err == nil
}

// origin is the scheme, the host and any unusual port.
func (q *request) origin() string {
	place := net.JoinHostPort(q.target.Host(), fmt.Sprint(q.target.Port))
	if q.opened {
		return "https://" + strings.TrimSuffix(place, ":443")
	}
	return "http://" + strings.TrimSuffix(place, ":80")
}

func (q *request) header(name string) string { return strings.Join(q.in.Header[name], ", ") }

func (q *request) show(path string, secrets []string) *exhibit {
	b, address := q.flow.bundle, q.origin()+path
	e := newExhibit(b, policy.EgressHTTP, b.redact(q.in.Method+" "+address))
	if q.in.URL.RawQuery != "" {
		address += "?" + q.in.URL.RawQuery
	}
	e.add("Method", q.in.Method)
	e.add("Method override", strings.Join(q.methods[1:], ", "))
	e.add("URL", address)
	if q.target.Name == "" {
		e.add("Host", q.in.Host)
	}
	e.add("Upgrade", q.header("Upgrade"))
	e.add("Content-Type", q.header("Content-Type"))
	e.add("Content-Encoding", q.header("Content-Encoding"))
	e.add("Secrets", strings.Join(secrets, ", "))
	e.addBody(q.held, q.header("Content-Encoding"))
	return e.seal()
}

// refuse tells the client why its request was stopped.
func (q *request) refuse(w http.ResponseWriter) {
	why := cmp.Or(q.flow.why(), &noBundle)
	text := fmt.Sprintf("Hutch denied this request (%s). %s", why.Rule, why.Remedy)
	w.Header().Set(verdictHeader, netrecord.Denied)
	// Git prints nothing of an error's body here. Its probe gets an empty success, so that the push follows and is told.
	if q.push != nil {
		if report, ok := q.push.Refusal(text); ok {
			q.release()
			_, _ = io.CopyN(io.Discard, q.in.Body, limits.HeldBody)
			w.Header().Set("Content-Type", gitwire.ResultType)
			_, _ = w.Write(report)
			return
		}
	}
	// An answer that comes before the end of an HTTP/2 request resets its stream, which some versions of curl take for a failure.
	if size := q.in.ContentLength; q.in.ProtoMajor == 2 && size > 0 && size <= 64*limits.KiB &&
		http.NewResponseController(w).SetReadDeadline(time.Now().Add(time.Second)) == nil {
		_, _ = io.CopyN(io.Discard, q.in.Body, size)
	}
	http.Error(w, text, cmp.Or(q.status, http.StatusForbidden))
}

func (q *request) release() {
	if q.held != nil {
		q.held.close()
		q.held = nil
	}
}

// noteUnrecorded says in the connection's record that it had requests of which there is none.
func (x *exchange) noteUnrecorded() {
	if !x.unrecorded.Swap(true) {
		x.door.mu.Lock()
		defer x.door.mu.Unlock()
		for _, a := range x.record.Actions {
			a.Attributes[policy.Unrecorded] = true
		}
	}
}
