package audit

import (
	"crypto/ed25519"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"
)

// MaxHandovers is how many of the latest a checkpoint or a receipt has.
const MaxHandovers = 8

// Handover is a former key's signature of the key that followed it. In a list, that is the next one's, and last the signer's.
type Handover struct {
	Key       string `json:"key"`
	Signature string `json:"signature"`
}

func handoverMessage(former, next string) []byte {
	return fmt.Appendf(nil, "hutch-handover-v1\n%s\n%s\n", former, next)
}

// HandOver names a key's successor.
func HandOver(former ed25519.PrivateKey, next string) Handover {
	return Handover{PublicKey(former), hex.EncodeToString(ed25519.Sign(former, handoverMessage(PublicKey(former), next)))}
}

// Names reports whether next is the successor that h signs.
func (h Handover) Names(next string) bool {
	return signatureHolds(h.Key, h.Signature, handoverMessage(h.Key, next))
}

func handoversHold(handovers []Handover, signer string) bool {
	if len(handovers) > MaxHandovers {
		return false
	}
	for _, h := range slices.Backward(handovers) {
		if !h.Names(signer) {
			return false
		}
		signer = h.Key
	}
	return true
}

func leadFrom(handovers []Handover, key string) bool {
	return slices.ContainsFunc(handovers, func(h Handover) bool { return h.Key == key })
}

// Pin is a public key that someone trusts.
type Pin struct {
	Key string
	// Until is set for a former key, which vouches for nothing later and for no successor.
	Until time.Time
}

// FormatPins returns the text that ParseKey takes.
func FormatPins(all []Pin) string {
	var texts []string
	for _, pin := range all {
		if !pin.Until.IsZero() {
			pin.Key += "@" + pin.Until.UTC().Format(time.RFC3339Nano)
		}
		texts = append(texts, pin.Key)
	}
	return strings.Join(texts, ",")
}

// ParseKey returns the usual text of a public key, or of several: a former one is KEY@TIME, and commas part them.
func ParseKey(text string) (string, error) {
	all, err := parsePins(text)
	return FormatPins(all), err
}

type pins []Pin

func parsePins(text string) (all pins, _ error) {
	items := strings.FieldsFunc(text, func(r rune) bool { return r == ',' || r == '\uFEFF' || unicode.IsSpace(r) })
	if len(items) == 0 {
		items = []string{text}
	}
	for _, item := range items {
		key, until, former := strings.Cut(item, "@")
		pin := Pin{Key: strings.ToLower(key)}
		if raw, err := hex.DecodeString(key); err != nil || len(raw) != ed25519.PublicKeySize {
			return nil, fmt.Errorf("%.80q is not a public key: that is the 64 hexadecimal digits that `hutch audit key` prints", item)
		} else if pin.Until, err = time.Parse(time.RFC3339, strings.ToUpper(until)); former && (err != nil || pin.Until.IsZero()) {
			return nil, fmt.Errorf("%.80q is not the time until which a key signed: that is in RFC 3339, as `hutch audit key` prints it", until)
		}
		all = append(all, pin)
	}
	return all, nil
}

// object says why a signer is not trusted with what is of that time, or returns "". Its handovers must hold.
func (all pins) object(signer string, handovers []Handover, at time.Time) string {
	for _, pin := range all {
		if pin.Key == signer && !pin.Until.IsZero() && at.After(pin.Until) {
			return fmt.Sprintf("signed by the former key %s, which vouches for nothing after %s", signer, pin.Until.UTC().Format(time.RFC3339))
		}
	}
	if slices.ContainsFunc(all, func(pin Pin) bool { return pin.Key == signer || pin.Until.IsZero() && leadFrom(handovers, pin.Key) }) {
		return ""
	}
	return fmt.Sprintf("signed by the key %s, not %s. If the keys have been rotated, `hutch audit key` prints the former ones too", signer, all[0].Key)
}

// with adds a successor, unless it is there.
func (all pins) with(key string) pins {
	if slices.ContainsFunc(all, func(pin Pin) bool { return pin.Key == key }) {
		return all
	}
	return append(all, Pin{Key: key})
}
