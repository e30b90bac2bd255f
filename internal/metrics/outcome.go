package metrics

import "hutch.dev/hutch/internal/fault"

// The results of a request or an action.
const (
	OK = "ok"
	// Refused is for whatever a caller can bring about.
	Refused = "refused"
	// Failed is for what the operator has to mend.
	Failed = "failed"
)

// Outcome returns the labels code and result. An empty code is success.
func Outcome(code fault.Code) (label, result string) {
	switch entry := code.Describe(); {
	case code == "":
		return OK, OK
	case entry.Status == "": // From a node of another release.
		return "unknown", Failed
	case code == fault.RemoteUnavailable, code == fault.RegistryUnavailable, code == fault.SandboxUnreachable, code == fault.SandboxBusy:
		// With a server or a sandbox of their own, a tenant can cause these at will.
		return string(code), Refused
	case entry.Retryable() && !entry.Guest:
		return string(code), Failed
	}
	return string(code), Refused
}

// CodeOf returns "" for nil.
func CodeOf(err error) fault.Code {
	if err == nil {
		return ""
	}
	return fault.From(err).Code
}
