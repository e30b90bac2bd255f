package web

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"hutch.dev/hutch/internal/limits"
)

func TestHiddenCharactersAreSpeltOut(t *testing.T) {
	for text, want := range map[string]string{
		"plain \\ é 日本 👩\u200d💻":   "plain \\ é 日本 👩\u200d💻",
		"\x1b[2J\r\n\t\x00\x7f":    `\e[2J\r\n\t\x00\x7f`,
		"a\u202eb\u2066\u200b\xff": `a\u202eb\u2066\u200b\xff`,
		"\u009b\u2028\U000e0041":   `\u009b\u2028\U000e0041`,
	} {
		if got := visible(text); got != want {
			t.Errorf("%q is shown as %q", text, got)
		}
	}
	var out strings.Builder
	_ = untrustedLines("<b>\x1b\r\n\t&").Render(t.Context(), &out)
	if want := "<span>&lt;b&gt;<span class=\"escape\">\\e</span>\n\t&amp;</span>"; out.String() != want {
		t.Errorf("got %q", out.String())
	}
}

func TestADiffsNumbersFindItsLines(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		var before, after []string
		for i := range random.IntN(60) {
			line, roll := fmt.Sprintln(i), random.IntN(12)
			if roll != 0 {
				before = append(before, line)
			}
			if roll != 1 {
				after = append(after, line)
			}
		}
		var c Change
		c.Compare(strings.Join(before, ""), strings.Join(after, ""))
		for _, l := range c.lines {
			if l.before > 0 && before[l.before-1] != l.text+"\n" || l.after > 0 && after[l.after-1] != l.text+"\n" {
				t.Fatalf("%+v is not so in %q and %q", l, before, after)
			}
		}
		if c.added-c.removed != len(after)-len(before) || slices.Equal(before, after) != (c.lines == nil) {
			t.Fatalf("%+v is not the difference of %q and %q", c, before, after)
		}
	}
}

func TestADiffIsBounded(t *testing.T) {
	var c Change
	c.Compare("", strings.Repeat("é", limits.DiffLine)+"\n"+strings.Repeat("a\n", limits.DiffLines))
	if len(c.lines) != limits.DiffLines || c.added != limits.DiffLines+1 || c.Note == "" || len(c.lines[0].text) > limits.DiffLine+20 {
		t.Errorf("%d lines of %d, the first of %d bytes, and the note %q", len(c.lines), c.added, len(c.lines[0].text), c.Note)
	}
}

func TestOnlyAFileWithItsHashIsKeptForGood(t *testing.T) {
	get := func(url, etag string) *httptest.ResponseRecorder {
		w, r := httptest.NewRecorder(), httptest.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
		r.Header.Set("If-None-Match", etag)
		ServeStatic(w, r)
		return w
	}
	hashed, stale := get(assetURL("style.css"), ""), get("/static/style.css?v=old", "")
	if !strings.Contains(hashed.Header().Get("Cache-Control"), "immutable") || stale.Header().Get("Cache-Control") != "no-cache" || stale.Body.Len() == 0 {
		t.Errorf("with its hash: %v; with another: %v", hashed.Header(), stale.Header())
	}
	if again, absent := get("/static/style.css", stale.Header().Get("Etag")).Code, get("/static/absent.js", "").Code; again != 304 || absent != 404 {
		t.Errorf("again: %d; absent: %d", again, absent)
	}
}
