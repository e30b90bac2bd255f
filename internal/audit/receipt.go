package audit

import (
	"bytes"
	"crypto/ed25519"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"time"
)

// Receipt is a signed statement of one sandbox's life.
type Receipt struct {
	Version  int       `json:"v"`
	Kind     string    `json:"kind"`
	OrgID    string    `json:"org"`
	IssuedAt time.Time `json:"issued_at"`
	// Statement says what a receipt covers, and Gaps what this one lacks of that.
	Statement string   `json:"statement"`
	Gaps      []string `json:"gaps"`

	Sandbox  ReceiptSandbox `json:"sandbox"`
	Policies []string       `json:"policies"`
	Commands []*Command     `json:"commands"`
	// A host that was reached at one time and not at another is in both.
	HostsReached    []*Host `json:"hosts_reached"`
	HostsNotReached []*Host `json:"hosts_not_reached"`
	// SecretsLent has those too whose values it was handed, and whose uses no node sees.
	SecretsLent []string     `json:"secrets_lent"`
	SecretsUsed []*SecretUse `json:"secrets_used"`
	Approvals   []*Approval  `json:"approvals"`
	// Chain is the checkpoint up to which the org's chain was read.
	Chain struct {
		Seq  int64  `json:"seq"`
		Hash string `json:"hash"`
	} `json:"chain"`

	// Handovers lead to Key.
	Handovers []Handover `json:"handovers,omitempty"`
	Key       string     `json:"key"`
	Signature string     `json:"signature,omitempty"`
}

// ReceiptSandbox is what a sandbox was.
type ReceiptSandbox struct {
	ID             string          `json:"id"`
	Project        string          `json:"project"`
	Template       string          `json:"template,omitempty"`
	Image          string          `json:"image,omitempty"`
	TemplateDigest string          `json:"template_digest"`
	Runtime        string          `json:"runtime"`
	Tier           string          `json:"tier"`
	Parent         string          `json:"parent,omitempty"`
	Snapshot       string          `json:"snapshot,omitempty"`
	Delegation     []string        `json:"delegation"`
	State          string          `json:"state"`
	CreatedAt      time.Time       `json:"created_at"`
	EndedAt        *time.Time      `json:"ended_at,omitempty"`
	EndReason      string          `json:"end_reason,omitempty"`
	Resources      json.RawMessage `json:"resources,omitempty"`
}

// The statuses of a command.
const (
	Exited = "exited"
	// Started means that nobody waited for its end through the API.
	Started = "started"
	// Refused means that it did not run.
	Refused = "refused"
	// Unknown means that the call is under way or broke off, so that it may have run.
	Unknown = "unknown"
)

// Command is one that was asked for through the API.
type Command struct {
	// Record is its intent's number in the chain.
	Record   int64     `json:"record"`
	At       time.Time `json:"at"`
	Action   string    `json:"action"`
	Actor    string    `json:"actor"`
	Command  string    `json:"command"`
	Clipped  bool      `json:"clipped,omitempty"`
	User     string    `json:"user,omitempty"`
	Status   string    `json:"status"`
	ExitCode *int      `json:"exit_code,omitempty"`
	Error    string    `json:"error,omitempty"`
	Rule     string    `json:"rule,omitempty"`
	Approval string    `json:"approval,omitempty"`
}

// Host sums up a sandbox's dealings with one host and port.
type Host struct {
	Host          string `json:"host"`
	Port          int    `json:"port,omitempty"`
	Connections   int    `json:"connections,omitempty"`
	Requests      int    `json:"requests,omitempty"`
	BytesSent     int64  `json:"bytes_sent,omitempty"`
	BytesReceived int64  `json:"bytes_received,omitempty"`
	Denied        int    `json:"denied,omitempty"`
	Failed        int    `json:"failed,omitempty"`
	Held          int    `json:"held,omitempty"`
}

// SecretUse counts the requests to one host that were given a secret.
type SecretUse struct {
	Name     string `json:"name"`
	Host     string `json:"host"`
	Requests int    `json:"requests"`
	// Withheld counts those others in which it, or another secret, stayed a placeholder.
	Withheld int `json:"withheld,omitempty"`
}

// Approval is one that the sandbox's actions waited for.
type Approval struct {
	ID      string `json:"id"`
	Action  string `json:"action"`
	Summary string `json:"summary"`
	// Decision is "approve", "reject", "timed_out" or "pending".
	Decision  string     `json:"decision"`
	DecidedBy string     `json:"decided_by,omitempty"`
	DecidedAt *time.Time `json:"decided_at,omitempty"`
}

const (
	receiptContext = "hutch-receipt-v1\n"
	signatureField = `,"signature":"`
)

// Sign returns the receipt's text. Its signature is of that text without white space, up to the signature's own field.
func (r *Receipt) Sign(key ed25519.PrivateKey) ([]byte, error) {
	r.Version, r.Kind, r.Key, r.Signature = Version, "receipt", PublicKey(key), ""
	text, err := encode(r)
	if err != nil {
		return nil, err
	}
	text = text[:len(text)-1]
	r.Signature = hex.EncodeToString(ed25519.Sign(key, append([]byte(receiptContext), text...)))
	var indented bytes.Buffer
	err = json.Indent(&indented, append(text, signatureField+r.Signature+`"}`...), "", "  ")
	return indented.Bytes(), err
}

var receiptStart = regexp.MustCompile(`^\s*\{\s*"v"\s*:\s*\d+\s*,\s*"kind"\s*:\s*"receipt"`)

// IsReceipt tells the start of a receipt from that of an export.
func IsReceipt(start []byte) bool { return receiptStart.Match(start) }

// VerifyReceipt returns a receipt whose signature holds. If key is not empty, it must be by one of its keys, or by a successor.
func VerifyReceipt(text []byte, key string) (*Receipt, error) {
	var r Receipt
	if err := json.Unmarshal(text, &r); err != nil {
		return nil, fmt.Errorf("the receipt was modified: %w", err)
	} else if r.Version != Version {
		return nil, fmt.Errorf("the receipt has version %d, and this Hutch reads %d", r.Version, Version)
	}
	compact, _ := encode(json.RawMessage(text))
	signed, last := bytes.CutSuffix(compact, []byte(signatureField+r.Signature+`"}`))
	if !last || !signatureHolds(r.Key, r.Signature, append([]byte(receiptContext), signed...)) || !handoversHold(r.Handovers, r.Key) {
		return nil, errors.New("the receipt was modified: its signature does not hold")
	} else if key == "" {
		return &r, nil
	}
	trusted, err := parsePins(key)
	if err != nil {
		return nil, err
	} else if objection := trusted.object(r.Key, r.Handovers, r.IssuedAt); objection != "" {
		return nil, errors.New("the receipt is " + objection)
	}
	return &r, nil
}
