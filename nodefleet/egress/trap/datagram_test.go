package trap

import (
	"encoding/hex"
	"testing"
)

func TestChecksum(t *testing.T) {
	// The example of RFC 1071, section 3, whose sum is ddf2.
	data, _ := hex.DecodeString("0001f203f4f5f6f7")
	if got := checksum(data); got != ^uint16(0xddf2) {
		t.Errorf("got %x", got)
	}
}
