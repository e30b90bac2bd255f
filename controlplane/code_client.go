package controlplane

import (
	"bytes"
	"cmp"
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/internal/limits"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// A sandbox's kernels are reached by a command, their supervisor's client. So a cell runs once for its id, resumes from
// an offset and counts as activity, as any command does. It is a shell string, and so has the env of one.

const runCode = "code.run"

var (
	languages     = []string{"python", "javascript", "typescript", "bash"}
	languageNames = map[string]string{"py": "python", "js": "javascript", "ts": "typescript", "sh": "bash"}
	contextName   = regexp.MustCompile(`^[A-Za-z0-9_.-]{1,64}$`)
)

// parseLanguage leaves an empty name so.
func parseLanguage(name string) (string, error) {
	language := strings.ToLower(strings.TrimSpace(name))
	if language = cmp.Or(languageNames[language], language); language != "" && !slices.Contains(languages, language) {
		return "", invalid("there is no kernel for %.40q", name).Remedy("Use one of: %s.", strings.Join(languages, ", ")).On("language")
	}
	return language, nil
}

// ownLanguage returns the language whose default context has that id, if any.
func ownLanguage(contextID string) string {
	if slices.Contains(languages, contextID) {
		return contextID
	}
	return ""
}

func checkContext(field, id string) error {
	if !contextName.MatchString(id) {
		return cmp.Or[error](checkRequired(field, id, limits.Name), invalid("%s %q is not 1 to 64 letters, digits and . _ -", field, id).On(field))
	}
	return nil
}

// kernelRequest is what the supervisor takes.
type kernelRequest struct {
	Op        string            `json:"op"`
	Context   string            `json:"context"`
	Language  string            `json:"language,omitempty"`
	ID        string            `json:"id,omitempty"`
	Code      string            `json:"code"`
	Env       map[string]string `json:"env,omitempty"`
	Timeout   float64           `json:"timeout,omitempty"`
	MaxOutput int32             `json:"max_output,omitempty"`
	// first is what the command does before it becomes the client.
	first string
}

func (r kernelRequest) command(processID string) guestproto.Request {
	stdin, _ := json.Marshal(r)
	return guestproto.Request{Op: guestproto.OpStream, ProcessID: processID, Shell: r.first + "exec " + guestproto.CodeClient, Stdin: stdin}
}

// kernelAnswer reads the client's output, which is the guest's and so may be anything.
type kernelAnswer struct {
	// heard takes a line that ends at offset.
	heard func(kind string, value []byte, offset int64) error

	line, stderr []byte
	refusal      error
	// missed counts the bytes that the agent no longer had.
	missed int64
	exit   *hutchv1.Exit
}

func (a *kernelAnswer) handlers() guestproto.Handlers {
	return guestproto.Handlers{Output: a.output, Reply: func(reply *guestproto.Reply) error {
		a.exit = cmp.Or(exitMessage(reply.Exit), a.exit)
		return nil
	}}
}

func (a *kernelAnswer) output(kind guestproto.Kind, at guestproto.OutputHeader, data []byte) error {
	if kind == guestproto.KindStderr {
		a.stderr = append(a.stderr, data...)
		a.stderr = a.stderr[max(0, len(a.stderr)-limits.KiB):]
		return nil
	} else if at.Missed > 0 {
		a.line, a.missed = nil, a.missed+at.Missed
	}
	for piece := range bytes.Lines(data) {
		at.Offset += int64(len(piece))
		// JSON has no raw RS, so what is before one is a profile's noise, or the rest of a line that was missed.
		if start := bytes.LastIndexByte(piece, '\x1e'); start >= 0 {
			a.line = append(a.line[:0], piece[start:]...)
		} else if len(a.line) > 0 {
			a.line = append(a.line, piece...)
		}
		if len(a.line) > limits.MaxOutput+limits.CellReserve {
			return errBadAnswer()
		} else if bytes.HasSuffix(a.line, []byte("\n")) {
			kind, value, _ := bytes.Cut(a.line[1:], []byte(" "))
			if a.line = nil; string(kind) == "refused" {
				a.refusal = parseKernelRefusal(value)
			} else if err := a.heard(string(kind), value, at.Offset); err != nil {
				return err
			}
		}
	}
	return nil
}

var kernelRefusals = []fault.Code{fault.ContextNotFound, fault.KernelUnavailable, fault.InvalidArgument, fault.NameTaken, fault.LimitExceeded, fault.AgentUnsupported}

func parseKernelRefusal(value []byte) error {
	var said struct {
		Code    fault.Code
		Message string
	}
	if len(value) > limits.CellReserve || json.Unmarshal(value, &said) != nil || !slices.Contains(kernelRefusals, said.Code) {
		return errBadAnswer()
	} else if said.Code == fault.KernelUnavailable {
		return kernelsBroken(said.Message)
	}
	return fault.New(said.Code, "%.1000s", readable(said.Message))
}

// silence is the error of a client that has ended without an answer.
func (a *kernelAnswer) silence() error {
	if limit := a.exit.GetLimit(); limit != nil {
		return kernelsBroken(limit.Message)
	} else if a.exit.GetCode() == 127 {
		return noKernels()
	}
	return kernelsBroken(cmp.Or(strings.TrimSpace(string(a.stderr)), "Their client ended without a word."))
}

func kernelsBroken(cause string) error {
	return fault.New(fault.KernelUnavailable, "the sandbox's kernel does not start").Because("%.2000s", readable(cause)).
		Remedy("Undo what broke it, or create a new sandbox from the template `%s`, with at least 256 MiB of memory.", pythonTemplate)
}

func noKernels() error {
	return fault.New(fault.KernelUnavailable, "the sandbox has no kernels to run code on: use the template %q", pythonTemplate).
		Because("Its template has none.")
}

// whenNoShell is for an image that has not even that.
func whenNoShell(err error) error {
	if fault.Is(err, fault.CommandNotFound) {
		return noKernels()
	}
	return err
}
