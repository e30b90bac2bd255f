package e2b

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"net/http"

	"hutch.dev/hutch/controlplane"
	"hutch.dev/hutch/internal/e2benv"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/limits"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

const (
	defaultTimeout, forkTimeout = 300, 15
	// agentVersion has clients use every feature that they hold back from older sandboxes.
	agentVersion = "0.6.13"
	// forever stands for no retention, which is E2B's default.
	forever = limits.MaxRetentionSeconds
)

type newSandbox struct {
	TemplateID      string
	Timeout         *int32
	CPUCount        *int32
	MemoryMB        *int32
	Metadata        map[string]string
	EnvVars         map[string]string
	AutoPause       bool
	AutoPauseMemory *bool
	AutoResume      struct{ Enabled bool }
	// Secure is met whatever it is: a sandbox always takes a token, which every client sends.
	Secure                 *bool
	PausedRetentionSeconds *int32
	AllowInternetAccess    *bool `json:"allow_internet_access"`
	Network                networkOptions
	VolumeMounts           []volumeMount
	MCP                    map[string]json.RawMessage
	IAM                    struct{ Tokens map[string]json.RawMessage }
}

type networkOptions struct {
	egressOptions
	portOptions
}

// said is what a client asked for in its own terms, which the sandbox's extras keep to describe it.
type said struct {
	AllowInternetAccess *bool          `json:"allow_internet_access,omitempty"`
	Network             networkOptions `json:"network,omitzero"`
}

// creation is a request for a sandbox, as it is translated.
type creation struct {
	*call
	asked  newSandbox
	req    *hutchv1.CreateSandboxRequest
	extras controlplane.Extras
	said   said
}

func createSandbox(c *call) error {
	n := &creation{call: c}
	if err := c.read(&n.asked); err != nil {
		return err
	}
	for _, plan := range []func() error{n.planLifecycle, n.planOrigin, n.planEgress, n.planPorts, n.planVolumes} {
		if err := plan(); err != nil {
			return err
		}
	}
	n.extras.Said, _ = json.Marshal(n.said)
	made, err := c.plane.CreateSandboxWith(c.step(n.req), c.who, n.req, n.extras)
	if former := n.req.Snapshot; fault.Is(err, fault.SnapshotNotFound) && n.planOrigin() == nil && n.req.Snapshot != former { // Its name has just moved on.
		made, err = c.plane.CreateSandboxWith(c.step(n.req), c.who, n.req, n.extras)
	}
	if err != nil {
		return err
	} else if !made.Live { // The idempotency key's.
		return withStatus(http.StatusConflict, ended(made.Sandbox))
	}
	return c.reply(http.StatusCreated, c.connection(made))
}

func (n *creation) planLifecycle() error {
	a := n.asked
	n.extras.FilesOnTimeout, n.extras.LeastTimeout = !valueOr(a.AutoPauseMemory, true), defaultTimeout
	switch {
	case a.MCP != nil:
		return unsupported("mcp").Because("It needs E2B's MCP gateway and its catalogue of servers.")
	case len(a.IAM.Tokens) > 0:
		return unsupported("iam").Because("Hutch issues no workload identity tokens.")
	case a.AutoResume.Enabled && n.extras.FilesOnTimeout:
		return invalid("autoResume needs a pause that keeps memory, and autoPauseMemory is false")
	}
	n.req = &hutchv1.CreateSandboxRequest{
		TimeoutSeconds: new(valueOr(n.unlessDefault(a.Timeout), n.who.FitTimeout(defaultTimeout))), Vcpu: a.CPUCount, MemoryMib: a.MemoryMB, Metadata: a.Metadata, Env: a.EnvVars,
		OnTimeout: "terminate", IdleSeconds: new(int32(0)), AutoResume: &a.AutoResume.Enabled,
		RetentionSeconds: new(valueOr(a.PausedRetentionSeconds, forever)), IdempotencyKey: shortKey(n.r.Header.Get("Idempotency-Key")),
	}
	if a.AutoPause {
		n.req.OnTimeout = "pause"
	}
	return checkRetention(*n.req.RetentionSeconds)
}

// shortKey fits an idempotency key, which may be longer than a native one.
func shortKey(key string) string {
	if len(key) <= limits.Name {
		return key
	}
	sum := sha256.Sum256([]byte(key))
	return hex.EncodeToString(sum[:])
}

// connection is what a client needs to use a sandbox.
type connection struct {
	identity
	AccessToken  string `json:"envdAccessToken"`
	TrafficToken string `json:"trafficAccessToken"`
}

type identity struct {
	SandboxID    string `json:"sandboxID"`
	TemplateID   string `json:"templateID"`
	Alias        string `json:"alias,omitempty"`
	ClientID     string `json:"clientID"`
	AgentVersion string `json:"envdVersion"`
	Domain       string `json:"domain"`
}

func (c *call) identity(s *hutchv1.Sandbox) identity {
	name := templateName(s)
	return identity{s.Id, cmp.Or(name, s.Image), name, "hutch", agentVersion, e2benv.Domain(c.plane.PreviewDomain().Host())}
}

func (c *call) connection(p *controlplane.Passes) *connection {
	return &connection{c.identity(p.Sandbox), p.Access.Reveal(), p.Traffic.Reveal()}
}

func ended(s *hutchv1.Sandbox) error {
	return fault.New(fault.SandboxNotRunning, "sandbox %s has ended (%s)", s.Id, cmp.Or(s.EndReason, "timeout"))
}
