package audit

import (
	"bytes"
	"crypto/ed25519"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
)

var (
	key      = ed25519.NewKeyFromSeed(bytes.Repeat([]byte{1}, ed25519.SeedSize))
	otherKey = ed25519.NewKeyFromSeed(bytes.Repeat([]byte{2}, ed25519.SeedSize))
	noon     = time.Date(2026, 1, 2, 12, 0, 0, 123000, time.UTC)
)

const length = 12

// chain returns records of which every fourth is a checkpoint, which says that the chain begins at first.
func chain(key ed25519.PrivateKey, text string, first int64) (lines []string) {
	prev := Origin
	for seq := int64(1); seq <= length; seq++ {
		r := Record{OrgID: "org", Seq: seq, At: noon, Kind: Intent, Action: "a.b", Details: fmt.Appendf(nil, `{"text": %q}`, text), Prev: prev}
		if seq%4 == 0 {
			r = NewCheckpoint(key, "org", seq, noon, prev, min(first, seq))
		}
		line, _ := r.Seal()
		lines, prev = append(lines, string(line)), r.Hash
	}
	return lines
}

func parse(line string) *Record {
	var r Record
	_ = json.Unmarshal([]byte(line), &r)
	return &r
}

func verdict(v Verifier, lines []string) string {
	r, err := v.Read(strings.NewReader(strings.Join(lines, "\n")))
	if b, ok := errors.AsType[*Break](err); ok {
		return fmt.Sprint(b.How, " ", b.Seq)
	}
	return fmt.Sprintf("%d to %d, signed to %d", r.First, r.Last, r.Signed)
}

func expect(t *testing.T, what, got string, want ...any) {
	t.Helper()
	if got != strings.TrimSpace(fmt.Sprintln(want...)) {
		t.Errorf("%s: got %q, want %v", what, got, want)
	}
}

func TestTheEncodingIsFixed(t *testing.T) {
	r := Record{OrgID: "o", Seq: 1, At: noon.In(time.FixedZone("", 3600)), Kind: Intent, Action: "a.b", Details: []byte("{ \"a\": \"<é😀\u0085\x7f\xff\\u0000\" }"), Prev: "p"}
	line, _ := r.Seal()
	const hashed = `{"v":1,"org":"o","seq":1,"at":"2026-01-02T12:00:00.000123Z","kind":"intent","action":"a.b","details":{"a":"<\u00e9\ud83d\ude00\u0085\u007f\ufffd\u0000"},"prev":"p"`
	expect(t, "the line", string(line), hashed+`,"hash":"`+digest([]byte(hashed))+`"}`)

	r.Details = fmt.Appendf(nil, "%q", strings.Repeat("x", MaxDetails))
	if line, _ = r.Seal(); !Intact(line) || !bytes.Contains(line, []byte(`"omitted_bytes":262146`)) {
		t.Errorf("large details: %.300s", line)
	}
}

func TestEveryChangeOfOneRecordIsNamed(t *testing.T) {
	whole, random := chain(key, "a", 1), rand.New(rand.NewPCG(1, 1))
	expect(t, "untouched", verdict(Verifier{}, whole), "1 to 12, signed to 12")
	for i := range length {
		with := func(lines ...string) []string { return slices.Concat(whole[:i], lines, whole[i+1:]) }
		for range 60 {
			line := []byte(whole[i])
			line[random.IntN(len(line))] ^= byte(1 + random.IntN(3))
			// A first line that can't be read doesn't say which record it was.
			if got := verdict(Verifier{}, with(string(line))); i > 0 || got != "modified 0" {
				expect(t, string(line), got, Modified, i+1)
			}
		}
		expect(t, "a repeat", verdict(Verifier{}, with(whole[i], whole[i])), Repeated, i+1)
		if i == length-1 {
			continue
		}
		expect(t, "a removal", verdict(Verifier{}, with()), Missing, i+1)
		for j := i + 1; j < length; j++ {
			swapped := slices.Clone(whole)
			swapped[i], swapped[j] = swapped[j], swapped[i]
			expect(t, fmt.Sprint("a swap with ", j+1), verdict(Verifier{}, swapped), Reordered, i+1)
			expect(t, fmt.Sprint("a move behind ", j+1), verdict(Verifier{}, slices.Insert(with(), j, whole[i])), Reordered, i+1)
		}
		if r := parse(whole[i]); r.Kind != Checkpoint {
			r.Action = "c.d"
			line, _ := r.Seal()
			expect(t, "a change with its hash", verdict(Verifier{}, with(string(line))), Modified, i+1)
		}
	}
}

// rehash mends the hashes after a change, as someone without the key can.
func rehash(lines []string, change func(*Record)) (mended []string) {
	prev := Origin
	for _, line := range lines {
		r := parse(line)
		r.Prev = prev
		change(r)
		line, _ := r.Seal()
		mended, prev = append(mended, string(line)), r.Hash
	}
	return mended
}

func TestWhatOnlyAKeyOrAKeptCheckpointShows(t *testing.T) {
	whole := chain(key, "a", 1)
	pinned, kept := Verifier{Key: PublicKey(key)}, Verifier{Kept: parse(whole[7])}
	at := func(seq int64, change func(*Record)) []string {
		return rehash(whole, func(r *Record) {
			if r.Seq == seq {
				change(r)
			}
		})
	}
	unsigned := rehash(whole, func(r *Record) { r.Kind = Intent })
	for name, c := range map[string]struct {
		lines               []string
		alone, pinned, kept string
	}{
		"untouched":               {whole, "1 to 12, signed to 12", "1 to 12, signed to 12", "1 to 12, signed to 12"},
		"cut at a checkpoint":     {whole[:4], "1 to 4, signed to 4", "1 to 4, signed to 4", "truncated 5"},
		"cut elsewhere":           {whole[:6], "1 to 6, signed to 4", "1 to 6, signed to 4", "truncated 7"},
		"hashed anew":             {at(6, func(r *Record) { r.Action = "c.d" }), "rewritten 5", "rewritten 5", "rewritten 8"},
		"added to a checkpoint":   {at(12, func(r *Record) { r.Rule = "r" }), "rewritten 9", "rewritten 9", "rewritten 9"},
		"without its signatures":  {unsigned, "1 to 12, signed to 0", "unproven 1", "rewritten 8"},
		"under another key":       {chain(otherKey, "b", 1), "1 to 12, signed to 12", "rewritten 1", "rewritten 1"},
		"by the key's holder":     {chain(key, "b", 1), "1 to 12, signed to 12", "1 to 12, signed to 12", "rewritten 8"},
		"pruned past the kept":    {chain(key, "a", 10)[9:], "10 to 12, signed to 12", "10 to 12, signed to 12", "unproven 8"},
		"pruned, and one more":    {chain(key, "a", 10)[10:], "missing 10", "missing 10", "missing 10"},
		"without its first three": {whole[3:], "missing 1", "missing 1", "missing 1"},
		"empty":                   {nil, "missing 1", "missing 1", "missing 1"},
	} {
		expect(t, name, verdict(Verifier{}, c.lines), c.alone)
		expect(t, name+", with the key", verdict(pinned, c.lines), c.pinned)
		expect(t, name+", with a checkpoint", verdict(kept, c.lines), c.kept)
	}
	expect(t, "a part", verdict(Verifier{Partial: true}, whole[3:]), "4 to 12, signed to 12")
}

func TestAKeptCheckpointMayBeReformatted(t *testing.T) {
	line := chain(key, "a", 1)[3]
	var fields map[string]any
	_ = json.Unmarshal([]byte(line), &fields)
	sorted, _ := json.MarshalIndent(fields, "", "\t")
	for text, good := range map[string]bool{
		line + "\r\n": true, string(sorted): true, `{"data": ` + line + `}`: true,
		strings.Replace(line, `"seq":4`, `"seq":5`, 1): false, chain(key, "a", 1)[0]: false, line + line: false, "": false,
	} {
		if _, err := ParseCheckpoint([]byte(text)); (err == nil) != good {
			t.Errorf("%s: %v", text, err)
		}
	}
}

func TestAReceiptHoldsOnlyAsItWasSigned(t *testing.T) {
	signed, _ := (&Receipt{Commands: []*Command{{Command: "echo é", ExitCode: new(1)}}}).Sign(key)
	with := func(old, new string) []byte { return bytes.ReplaceAll(signed, []byte(old), []byte(new)) }
	for _, text := range [][]byte{signed, with("\n", "\r\n"), with("\n", ""), with(`\u00e9`, "é")} {
		if _, err := VerifyReceipt(text, PublicKey(key)); err != nil || !IsReceipt(text) {
			t.Errorf("%s: %v", text, err)
		}
	}
	for _, text := range [][]byte{with(`"exit_code": 1`, `"exit_code": 0`), with("echo ", "echo  "), with("\"\n}", `", "commands": []}`), with(`"org"`, `"more": 1, "org"`)} {
		if _, err := VerifyReceipt(text, ""); err == nil {
			t.Errorf("%s holds", text)
		}
	}
	if _, err := VerifyReceipt(signed, PublicKey(otherKey)); err == nil {
		t.Error("it holds under another key")
	}
}

func TestNoCellIsAFormula(t *testing.T) {
	r := Record{Project: "=1+1", Rule: " @a;-b", Action: "a-b", Details: []byte(`{"command":"a; b;=cmd()"}`)}
	expect(t, "the cells", strings.Join(slices.DeleteFunc(r.Cells()[2:], func(cell string) bool { return cell == "" }), "|"),
		`'=1+1|a-b|' @a;'-b|{"command":"a; b\u003b=cmd()"}`)
}

func FuzzVerify(f *testing.F) {
	whole := chain(key, "a", 1)
	f.Add([]byte(whole[5]))
	f.Fuzz(func(t *testing.T, line []byte) {
		_, _ = ParseCheckpoint(line)
		_, _ = VerifyReceipt(line, "")
		got := verdict(Verifier{}, slices.Concat(whole[:5], []string{string(line)}, whole[6:]))
		if strings.Contains(got, "signed") && !bytes.Contains(line, []byte(whole[5])) {
			t.Errorf("%q passes for record 6", line)
		}
	})
}
