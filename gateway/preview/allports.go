package preview

import (
	"encoding/json"
	"errors"
	"net/http"

	"hutch.dev/hutch/controlplane"
	"hutch.dev/hutch/internal/e2benv"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/secret"
)

// The ports that no Expose has opened are those of E2B's programs, which know a refusal by that protocol's statuses and words.

var foreignMessages = map[fault.Code]string{
	fault.PreviewNotFound: "The sandbox was not found",
	fault.SandboxPaused:   "The sandbox was not found",
	fault.PortClosed:      "The sandbox is running but port is not open",
}

type foreignRefusal struct {
	SandboxID   string     `json:"sandboxId"`
	Message     string     `json:"message"`
	Port        int32      `json:"port"`
	Code        int        `json:"code"`
	ErrorCode   fault.Code `json:"error_code"`
	Cause       string     `json:"cause"`
	Remediation string     `json:"remediation"`
}

// asForeign returns nil if the refusal is a native preview's. Of a sandbox that never was, only the request can tell.
func (v *visit) asForeign(e *fault.Error, status int) *foreignRefusal {
	label, _ := v.domain.Label(v.in.Host)
	port, id, ok := controlplane.ParseLabel(label)
	if v.route != nil {
		ok = v.route.AmongAllPorts()
	} else if !errors.Is(e, controlplane.ErrAllPortsEnded) {
		ok = ok && e.Code == fault.PreviewNotFound && !errors.Is(e, controlplane.ErrUnexposed) && v.seeksAbsent(id)
	}
	if !ok {
		return nil
	}
	r := &foreignRefusal{id, e.Message, port, status, e.Code, e.Cause, e.Remediation}
	if message, known := foreignMessages[e.Code]; known {
		r.Code, r.Message = http.StatusBadGateway, message
	}
	return r
}

// seeksAbsent reports whether the request has a traffic token, and not that of a native sandbox with this id, which may well be running.
func (v *visit) seeksAbsent(id string) bool {
	token := v.in.Header.Get(e2benv.TrafficHeader)
	bearer, _ := v.Plane.BearerOfPass(v.in.Context(), secret.New(token), controlplane.PassTraffic)
	return token != "" && bearer.Sandbox != id
}

func (r *foreignRefusal) write(w http.ResponseWriter) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(r.Code)
	_ = json.NewEncoder(w).Encode(r)
}
