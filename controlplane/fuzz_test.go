package controlplane

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/guestproto"
)

// spellings each read a text, and return it as it is stored.
var spellings = map[string]func(string) (string, error){
	"name":   func(text string) (string, error) { return parseName("volume", text) },
	"domain": parseDomain, "audience": parseAudience, "origin": parseWebOrigin, "header": parseAuthHeader,
	"template": func(text string) (string, error) {
		ref, err := parseTemplate(text)
		return ref.String(), err
	},
	"network": func(text string) (string, error) {
		network, err := parseNetwork(text)
		return network.String(), err
	},
	"target": func(text string) (string, error) {
		host, _, err := parseTarget(text)
		return host, err
	},
	"month": func(text string) (string, error) {
		month, err := parseMonth(text)
		if month.IsZero() {
			return "", err
		}
		return month.Format("2006-01"), err
	},
}

func blamesTheCaller(err error) bool {
	return fault.Is(err, fault.InvalidArgument) || fault.Is(err, fault.LimitExceeded)
}

func storable(text string) bool { return utf8.ValidString(text) && !strings.Contains(text, "\x00") }

func FuzzSpellings(f *testing.F) {
	for _, seed := range []string{" Data.v2 ", "@Bücher.example.", "a@b.example", "HTTPS://App.example:443/", "x-user", "base:v1", "::ffff:10.0.0.0/104", "hxxps://a[.]example:8/b", "2027-01"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for what, spell := range spellings {
			spelt, err := spell(text)
			if err != nil && !blamesTheCaller(err) || err == nil && !storable(spelt) {
				t.Fatalf("the %s %q gave %q, %v", what, text, spelt, err)
			} else if again, errAgain := spell(spelt); err == nil && what != "target" && (again != spelt || errAgain != nil) {
				t.Fatalf("the %s %q is %q, and that is %q, %v", what, text, spelt, again, errAgain)
			}
		}
	})
}

// What a token holds goes into a query.
func FuzzPageTokens(f *testing.F) {
	const id = "0123456789abcdefghijklmnop"
	for _, seed := range []string{"", pageTokenVersion + "-zz-" + id, pageTokenVersion + "-" + id + "-YS9i", pageTokenVersion + "-1-YUBi", fmt.Sprintf(timelinePlaceFormat, 5, 1, "7")} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, token string) {
		var signUps db.PageAdmissionsParams
		list, listErr := parsePage(0, token)
		tree, treeErr := parseTreePage(0, token, "")
		_, last, placeErr := parsePlace(0, token)
		timeline, timelineErr := parseTimelineToken(token)
		signUpErr := parseSignUpToken(token, &signUps)
		for i, err := range []error{listErr, treeErr, placeErr, timelineErr, signUpErr} {
			if text := []string{list.beforeID, tree.revision, last, timeline.id, signUps.AfterEmail}[i]; err != nil && !blamesTheCaller(err) || err == nil && !storable(text) {
				t.Fatalf("%q gave %q, %v at %d", token, text, err, i)
			}
		}
	})
}

func FuzzRangeAndLabel(f *testing.F) {
	for _, seed := range []string{"bytes=0-99", "Bytes= 100-", "bytes=-100", "3000-0123456789abcdefghijklmnop"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if span, err := ParseRange(text); err != nil && !blamesTheCaller(err) {
			t.Fatal(err)
		} else if span != nil && (span.Length < 0 || span.Offset < 0 && span.Length != 0 || span.Offset > math.MaxInt64-span.Length) {
			t.Fatalf("%q is %+v", text, span)
		}
		if port, id, ok := ParseLabel(text); ok && (port < 1 || fmt.Sprint(port, "-", id) != text) {
			t.Fatalf("%q is a second label of port %d of %s", text, port, id)
		}
	})
}

// A guest chooses where its output is cut.
func FuzzKernelAnswer(f *testing.F) {
	f.Add([]byte("noise\x1eevent {\"stdout\":\"a\"}\n\x1erefused {\"code\":\"context_not_found\",\"message\":\"\\u001b\"}\n\x1eevent {}"), 9)
	f.Add([]byte("\x1erefused {\"code\":\"unauthenticated\"}\n"), 0)
	f.Fuzz(func(t *testing.T, data []byte, cut int) {
		read := func(pieces ...[]byte) (heard []string, refusal error) {
			a, offset := &kernelAnswer{heard: func(kind string, value []byte, at int64) error {
				heard = append(heard, fmt.Sprintf("%q %q %d", kind, value, at))
				return nil
			}}, int64(0)
			for _, piece := range pieces {
				if err := a.output(guestproto.KindStdout, guestproto.OutputHeader{Offset: offset}, piece); err != nil {
					t.Fatal(err)
				}
				offset += int64(len(piece))
			}
			return heard, a.refusal
		}
		cut = min(max(0, cut), len(data))
		whole, refusal := read(data)
		if parts, _ := read(data[:cut], data[cut:]); !slices.Equal(whole, parts) {
			t.Fatalf("%q in one piece, and %q in two", whole, parts)
		} else if e := fault.From(refusal); refusal != nil && !slices.Contains(kernelRefusals, e.Code) && e.Code != fault.From(errBadAnswer()).Code {
			t.Fatalf("a guest got the error %v", refusal)
		}
	})
}
