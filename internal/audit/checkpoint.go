package audit

import (
	"bytes"
	"crypto/ed25519"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"time"
)

// CheckpointAction is the action of every checkpoint.
const CheckpointAction = "audit.checkpoint"

// Signed are a checkpoint's details.
type Signed struct {
	// First is the oldest record that retention has left.
	First     int64  `json:"first"`
	Key       string `json:"key"`
	Signature string `json:"signature"`
	// Handovers lead to Key.
	Handovers []Handover `json:"handovers,omitempty"`
}

// PublicKey returns the text by which a signing key is known.
func PublicKey(key ed25519.PrivateKey) string { return hex.EncodeToString(key[ed25519.SeedSize:]) }

func signatureHolds(key, signature string, message []byte) bool {
	rawKey, keyErr := hex.DecodeString(key)
	raw, err := hex.DecodeString(signature)
	return keyErr == nil && err == nil && len(rawKey) == ed25519.PublicKeySize && ed25519.Verify(rawKey, message, raw)
}

func (r *Record) message(first int64) []byte {
	return fmt.Appendf(nil, "hutch-checkpoint-v1\n%s\n%d\n%s\n%s\n%d\n", r.OrgID, r.Seq, r.At.UTC().Format(time.RFC3339Nano), r.Prev, first)
}

func checkpoint(orgID string, seq int64, at time.Time, prev string, s Signed) Record {
	details, _ := json.Marshal(s)
	return Record{OrgID: orgID, Seq: seq, At: at, Kind: Checkpoint, Action: CheckpointAction, Details: details, Prev: prev}
}

// NewCheckpoint returns the record, not yet sealed, that signs the chain whose last record has the hash prev.
func NewCheckpoint(key ed25519.PrivateKey, orgID string, seq int64, at time.Time, prev string, first int64, handovers ...Handover) Record {
	r := Record{OrgID: orgID, Seq: seq, At: at, Prev: prev}
	return checkpoint(orgID, seq, at, prev, Signed{first, PublicKey(key), hex.EncodeToString(ed25519.Sign(key, r.message(first))), handovers})
}

// signed returns a checkpoint's details, if its signature holds and it has nothing that is not signed.
func (r *Record) signed() (s Signed, ok bool) {
	if json.Unmarshal(r.Details, &s) != nil || !signatureHolds(s.Key, s.Signature, r.message(s.First)) || !handoversHold(s.Handovers, s.Key) {
		return s, false
	}
	bare := checkpoint(r.OrgID, r.Seq, r.At, r.Prev, s)
	_, err := bare.Seal()
	return s, err == nil && bare.Hash == r.Hash
}

// ParseCheckpoint reads a checkpoint that was kept: its line, however that has been reformatted, or a sink's message of it.
func ParseCheckpoint(text []byte) (*Record, error) {
	var kept struct {
		Record
		Data, Event *Record
	}
	if err := json.Unmarshal(bytes.TrimSpace(text), &kept); err != nil {
		return nil, fmt.Errorf("it is not one checkpoint, as `hutch audit checkpoint` prints it: %w", err)
	}
	for _, r := range []*Record{&kept.Record, kept.Data, kept.Event} {
		if r == nil || r.Kind != Checkpoint {
			continue
		} else if r.Version != Version {
			return nil, fmt.Errorf("it has version %d, and this Hutch reads %d", r.Version, Version)
		} else if _, ok := r.signed(); !ok {
			return nil, errors.New("its signature does not hold: it was modified")
		}
		return r, nil
	}
	return nil, errors.New("it is not a checkpoint: `hutch audit checkpoint` prints one")
}
