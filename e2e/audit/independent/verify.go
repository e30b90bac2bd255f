// Package independent verifies an audit export by docs/audit.md alone. It imports nothing of Hutch.
package independent

import (
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"strings"
)

type signature struct{ Key, Signature string }

func (s signature) holds(format string, values ...any) bool {
	key, _ := hex.DecodeString(s.Key)
	raw, _ := hex.DecodeString(s.Signature)
	return len(key) == ed25519.PublicKeySize && ed25519.Verify(key, fmt.Appendf(nil, format, values...), raw)
}

type checkpoint struct {
	signature
	First     int
	Handovers []signature
}

// Verify returns nil if the export is a whole chain that ends with a checkpoint by the key, or by one that it has handed over to.
func Verify(export string, key ed25519.PublicKey) error {
	var r struct {
		V, Seq                    int
		Org, At, Kind, Prev, Hash string
		Details                   json.RawMessage
	}
	var signed checkpoint
	trusted := hex.EncodeToString(key)
	start := 0
	for line := range strings.Lines(export) {
		line, seq, hash := strings.TrimSpace(line), r.Seq, r.Hash
		if err := json.Unmarshal([]byte(line), &r); err != nil || r.V != 1 {
			return fmt.Errorf("the line after record %d is not a record of version 1", seq)
		}
		if hashed, ok := strings.CutSuffix(line, `,"hash":"`+r.Hash+`"}`); !ok || fmt.Sprintf("%x", sha256.Sum256([]byte(hashed))) != r.Hash {
			return fmt.Errorf("record %d was modified", r.Seq)
		}
		if start == 0 {
			start = r.Seq
		} else if r.Seq != seq+1 || r.Prev != hash {
			return fmt.Errorf("record %d does not follow record %d", r.Seq, seq)
		}
		if r.Kind == "checkpoint" {
			signed = checkpoint{}
			err := json.Unmarshal(r.Details, &signed)
			if err != nil || !signed.holds("hutch-checkpoint-v1\n%s\n%d\n%s\n%s\n%d\n", r.Org, r.Seq, r.At, r.Prev, signed.First) {
				return fmt.Errorf("checkpoint %d is not signed by the key that it names", r.Seq)
			}
			for i, h := range signed.Handovers {
				next := append(signed.Handovers, signed.signature)[i+1].Key
				if h.Key == trusted && h.holds("hutch-handover-v1\n%s\n%s\n", h.Key, next) {
					trusted = next
				}
			}
		}
	}
	if r.Kind != "checkpoint" || start > signed.First {
		return fmt.Errorf("records %d to %d are not the whole chain", start, r.Seq)
	} else if signed.Key != trusted {
		return fmt.Errorf("checkpoint %d is not signed by the key", r.Seq)
	}
	return nil
}
