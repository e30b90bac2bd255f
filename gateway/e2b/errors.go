package e2b

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"

	"hutch.dev/hutch/controlplane"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/reqctx"
)

// refusal is an error as the clients read it. They choose an exception by its code, and by words of its message.
type refusal struct {
	Code      int        `json:"code"`
	Message   string     `json:"message"`
	ErrorCode fault.Code `json:"error_code"`
	SandboxID string     `json:"sandboxId,omitempty"`

	fault *fault.Error
}

// A 409 means "already paused" or "exists" to a client, so other conflicts are a 400.
var (
	statusOfKind = map[string]int{
		"unauthenticated": http.StatusUnauthorized, "permission_denied": http.StatusForbidden, "not_found": http.StatusNotFound,
		"already_exists": http.StatusConflict, "resource_exhausted": http.StatusTooManyRequests,
		"unavailable": http.StatusServiceUnavailable, "internal": http.StatusInternalServerError,
	}
	statusOfCode = map[fault.Code]int{
		fault.SandboxNotRunning: http.StatusNotFound, fault.SandboxPaused: http.StatusConflict, fault.SandboxBusy: http.StatusServiceUnavailable,
		fault.SandboxLost: http.StatusServiceUnavailable, fault.InUse: http.StatusConflict, fault.IdempotencyConflict: http.StatusConflict,
		fault.LimitExceeded: http.StatusBadRequest, fault.OutOfDisk: http.StatusInsufficientStorage, fault.UserNotFound: http.StatusUnauthorized,
		fault.OutOfMemory: http.StatusInternalServerError, fault.OutOfProcesses: http.StatusInternalServerError,
	}
)

// remedies are in the clients' terms, where Hutch's own would name what they lack.
var remedies = map[fault.Code]string{
	fault.Unauthenticated:   "Check E2B_API_KEY, and connect to the sandbox again if that has changed.",
	fault.StdinClosed:       "Start the command with stdin set to true to write to it later.",
	fault.FileNotFound:      "Check the path. In a sandbox, a relative one starts at the user's home.",
	fault.SandboxPaused:     "Connect to it, which resumes it, or create sandboxes with autoResume.",
	fault.TemplateNotFound:  "Check its name and tag, and that a build of it has finished.",
	fault.KernelUnavailable: "Use the template code-interpreter-v1 or one that is built from it, with at least 256 MiB of memory.",
}

// statusError is an error with the status that a client expects at that place.
type statusError struct {
	error
	status int
}

func (e statusError) Unwrap() error { return e.error }

func withStatus(status int, err error) error { return statusError{err, status} }

// explain returns what the caller may know of err, and logs the rest.
func (c *call) explain(err error) refusal {
	e, id := fault.From(err), controlplane.RequestID(c.ctx)
	if errors.Is(c.r.Context().Err(), context.Canceled) {
		e = fault.New(fault.Canceled, "the call was cut short")
	} else if e.Code.Describe().Retryable() {
		c.log.ErrorContext(c.ctx, e.Message, "code", e.Code, "error", e.Unwrap())
	}
	reqctx.Fail(c.ctx, e.Code)
	remedy := e.Remediation
	if e.Limit == "" {
		remedy = cmp.Or(remedies[e.Code], remedy)
	}
	r := refusal{
		Code:    cmp.Or(statusOfCode[e.Code], statusOfKind[e.Code.Describe().Status], http.StatusBadRequest),
		Message: fmt.Sprintf("%s. %s %s (%s, request %s)", e.Message, e.Cause, remedy, e.Code, id), ErrorCode: e.Code, fault: e,
	}
	if chosen, ok := errors.AsType[statusError](err); ok {
		r.Code = chosen.status
	} else if c.sandbox != "" && (e.Code == fault.SandboxNotFound || e.Code == fault.SandboxNotRunning || e.Code == fault.SandboxPaused) {
		r.Code, r.SandboxID, r.Message = http.StatusBadGateway, c.sandbox, "The sandbox was not found: "+r.Message
	}
	return r
}

func (c *call) refuseAsJSON(err error) {
	r := c.explain(err)
	c.sendRefusal(r, r)
}

// linger is how long the rest of a refused request is read. Closing on unread data resets the connection, and the reset can overtake the refusal.
const linger = 2 * time.Second

func (c *call) sendRefusal(r refusal, body any) {
	if wait := r.fault.RetryAfterSeconds; wait > 0 {
		c.w.Header().Set("Retry-After", strconv.Itoa(int(wait)))
	} else if r.Code == http.StatusTooManyRequests {
		c.w.Header().Set("Should-Retry", "false")
	}
	c.beforeTheRest(func() { _ = c.reply(r.Code, body) })
}

// beforeTheRest answers a request whose body may still be coming.
func (c *call) beforeTheRest(answer func()) {
	if c.r.ContentLength == 0 || c.r.ProtoMajor > 1 {
		answer()
		return
	}
	control := http.NewResponseController(c.w)
	_ = control.EnableFullDuplex()
	c.w.Header().Set("Connection", "close")
	answer()
	_ = control.Flush()
	_ = control.SetReadDeadline(time.Now().Add(linger))
	_, _ = io.Copy(io.Discard, c.r.Body)
}
