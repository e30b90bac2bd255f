package web

import (
	"context"
	"fmt"
	"html"
	"io"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/a-h/templ"
)

// spell returns text with each character that would hide, move or reorder others written as an escape. Those in keep stay.
func spell(text, keep string, plain, escape func(string) string) string {
	var out strings.Builder
	from := 0
	for at := 0; at < len(text); {
		r, size := utf8.DecodeRuneInString(text[at:])
		var name string
		switch {
		case r == utf8.RuneError && size == 1:
			name = fmt.Sprintf(`\x%02x`, text[at])
		// Emoji and several scripts need the joiners.
		case r >= ' ' && r < 0x7f, strings.ContainsRune(keep, r), r == '\u200c', r == '\u200d':
		case r == '\x1b':
			name = `\e`
		case unicode.In(r, unicode.Cc, unicode.Cf, unicode.Zl, unicode.Zp):
			name = strings.Trim(fmt.Sprintf("%+q", r), "'")
		}
		if name != "" {
			out.WriteString(plain(text[from:at]))
			out.WriteString(escape(name))
			from = at + size
		}
		at += size
	}
	out.WriteString(plain(text[from:]))
	return out.String()
}

// visible is untrusted for a place that takes only a string: an attribute, an option, a title.
func visible(text string) string {
	same := func(s string) string { return s }
	return spell(text, "", same, same)
}

func marked(before, text, keep, after string) templ.Component {
	return templ.ComponentFunc(func(_ context.Context, w io.Writer) error {
		mark := func(name string) string { return `<span class="escape">` + name + `</span>` }
		_, err := io.WriteString(w, before+spell(text, keep, html.EscapeString, mark)+after)
		return err
	})
}

// untrusted shows a line that a person or a guest wrote.
func untrusted(text string) templ.Component { return marked("<bdi>", text, "", "</bdi>") }

// untrustedLines is untrusted for the inside of a pre: line breaks and tabs stay.
func untrustedLines(text string) templ.Component {
	return marked("<span>", strings.ReplaceAll(text, "\r\n", "\n"), "\n\t", "</span>")
}

// relative says how far a time is from now, as console.js goes on to.
func relative(t time.Time) string {
	away := time.Since(t).Abs()
	var amount string
	switch {
	case away < time.Minute && t.After(time.Now().Add(time.Second)):
		return "in under a minute"
	case away < time.Minute:
		return "just now"
	case away < time.Hour-30*time.Second:
		amount = plural(int(away.Round(time.Minute)/time.Minute), "minute")
	case away < 23*time.Hour+30*time.Minute:
		amount = plural(int(away.Round(time.Hour)/time.Hour), "hour")
	case away < 30*24*time.Hour:
		amount = plural(int(away.Round(24*time.Hour)/(24*time.Hour)), "day")
	default:
		return t.UTC().Format("Jan 2, 2006")
	}
	if t.After(time.Now()) {
		return "in " + amount
	}
	return amount + " ago"
}

func plural[N int | int32 | int64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// tones colour the badges. Any other state is grey.
var tones = map[string]string{}

func init() {
	for tone, states := range map[string]string{
		"good": "running,active,allowed,ready,head,added,approved,autonomous,delivered,verified,succeeded,ok,connected,enabled,on,current",
		"bad":  "denied,cut,withheld,needs attention,deleted,rejected,blocked,failing,failed,missed,broken,error,refused,suspended,lost",
		"warn": "paused,modified,pending,approval required,unverified,invited,expiring,rotating,interrupted",
		"busy": "starting,pausing,resuming,terminating,building,saving,canceling",
	} {
		for state := range strings.SplitSeq(states, ",") {
			tones[state] = tone
		}
	}
}
