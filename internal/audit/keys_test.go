package audit

import (
	"bytes"
	"crypto/ed25519"
	"strings"
	"testing"
	"time"
)

var (
	thiefsKey = ed25519.NewKeyFromSeed(bytes.Repeat([]byte{3}, ed25519.SeedSize))
	rotatedAt = noon.Add(time.Hour)
	later     = noon.Add(2 * time.Hour)
	handover  = HandOver(key, PublicKey(otherKey))
	// published is what a server says once key has handed over to otherKey.
	published = FormatPins([]Pin{{Key: PublicKey(otherKey)}, {PublicKey(key), rotatedAt}})
)

// extend adds a record of one time, and a checkpoint of another.
func extend(lines []string, at, signedAt time.Time, signer ed25519.PrivateKey, handovers ...Handover) []string {
	last := parse(lines[len(lines)-1])
	r := Record{OrgID: "org", Seq: last.Seq + 1, At: at, Kind: Intent, Action: "a.b", Prev: last.Hash}
	line, _ := r.Seal()
	c := NewCheckpoint(signer, "org", r.Seq+1, signedAt, r.Hash, 1, handovers...)
	end, _ := c.Seal()
	return append(lines[:len(lines):len(lines)], string(line), string(end))
}

func TestAChainOutlastsARotation(t *testing.T) {
	old := chain(key, "a", 1)
	rotated := extend(old, later, later, otherKey, handover)
	for what, v := range map[string]Verifier{
		"no key": {}, "the old key": {Key: PublicKey(key)}, "the new key": {Key: PublicKey(otherKey)}, "both": {Key: published}, "an old checkpoint": {Kept: parse(old[3])},
	} {
		expect(t, what, verdict(v, rotated), "1 to 14, signed to 14")
	}
	expect(t, "its end alone, by the old key", verdict(Verifier{Key: PublicKey(key), Partial: true}, rotated[12:]), "13 to 14, signed to 14")
	expect(t, "an old export, by both", verdict(Verifier{Key: published}, old), "1 to 12, signed to 12")
	expect(t, "an old export, by the new key alone", verdict(Verifier{Key: PublicKey(otherKey)}, old), Rewritten, 1)
	expect(t, "a record from a clock that is ahead", verdict(Verifier{Key: published}, extend(extend(old, later, noon, key), later, later, otherKey, handover)), "1 to 16, signed to 16")
}

func TestAFormerKeyVouchesForNothingNewer(t *testing.T) {
	old := chain(key, "a", 1)
	for what, lines := range map[string][]string{
		"a later checkpoint":        extend(old, later, later, key),
		"a later record, backdated": extend(old, later, noon, key),
		"a successor of its own":    extend(old, later, later, thiefsKey, HandOver(key, PublicKey(thiefsKey))),
	} {
		expect(t, what+", for one who knows of no rotation", verdict(Verifier{Key: PublicKey(key)}, lines), "1 to 14, signed to 14")
		expect(t, what, verdict(Verifier{Key: published}, lines), Rewritten, 13)
	}
	for _, v := range []Verifier{{}, {Key: PublicKey(key)}, {Key: published}} {
		expect(t, "a checkpoint after its successor's", verdict(v, extend(extend(old, noon, noon, otherKey, handover), noon, noon, key)), Rewritten, 15)
		expect(t, "no handover", verdict(v, extend(old, later, later, thiefsKey)), Rewritten, 13)
		expect(t, "another's handover", verdict(v, extend(old, later, later, thiefsKey, handover)), Rewritten, 13)
	}
}

func TestReceiptsOutlastARotation(t *testing.T) {
	sign := func(at time.Time, signer ed25519.PrivateKey, handovers ...Handover) []byte {
		text, _ := (&Receipt{IssuedAt: at, Handovers: handovers}).Sign(signer)
		return text
	}
	for what, c := range map[string]struct {
		text  []byte
		keys  string
		holds bool
	}{
		"an old one":                    {sign(noon, key), published, true},
		"a new one":                     {sign(later, otherKey, handover), published, true},
		"a new one, by the old key":     {sign(later, otherKey, handover), PublicKey(key), true},
		"an old one, by the new key":    {sign(noon, key), PublicKey(otherKey), false},
		"a new one by the former key":   {sign(later, key), published, false},
		"one by the thief's successor":  {sign(later, thiefsKey, HandOver(key, PublicKey(thiefsKey))), published, false},
		"one with another's handover":   {sign(later, thiefsKey, handover), PublicKey(key), false},
		"keys as an editor may save it": {sign(noon, key), "\uFEFF" + strings.ToLower(strings.ReplaceAll(published, ",", " ,\r\n")) + "\r\n", true},
		"a former key without its time": {sign(noon, key), PublicKey(key) + "@", false},
		"a list that has no key in it":  {sign(noon, key), " , ", false},
	} {
		if _, err := VerifyReceipt(c.text, c.keys); (err == nil) != c.holds {
			t.Errorf("%s: %v", what, err)
		}
	}
}

func FuzzParseKey(f *testing.F) {
	f.Add(published)
	f.Fuzz(func(t *testing.T, text string) {
		if usual, err := ParseKey(text); err == nil && usual == "" {
			t.Errorf("%q pins nothing, and is no error", text)
		}
	})
}
