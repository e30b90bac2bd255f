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

// Verify returns nil if the export is a whole chain that ends with a checkpoint by the key.
func Verify(export string, key ed25519.PublicKey) error {
	var r struct {
		V, Seq                    int
		Org, At, Kind, Prev, Hash string
		Details                   json.RawMessage
	}
	var signed struct {
		First     int
		Signature string
	}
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
			err := json.Unmarshal(r.Details, &signed)
			signature, _ := hex.DecodeString(signed.Signature)
			if err != nil || !ed25519.Verify(key, fmt.Appendf(nil, "hutch-checkpoint-v1\n%s\n%d\n%s\n%s\n%d\n", r.Org, r.Seq, r.At, r.Prev, signed.First), signature) {
				return fmt.Errorf("checkpoint %d is not signed by the key", r.Seq)
			}
		}
	}
	if r.Kind != "checkpoint" || start > signed.First {
		return fmt.Errorf("records %d to %d are not the whole chain", start, r.Seq)
	}
	return nil
}
