package traceparent

import (
	"strings"
	"testing"
)

const example = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"

func TestParse(t *testing.T) {
	for text, want := range map[string]string{
		example:                    example,
		" \t" + example + "\r\n":   example,
		example[:53] + "00":        example[:53] + "00",
		"cc" + example[2:] + "-xy": example,
		"":                         "",
		example + "-xy":            "",
		"cc" + example[2:] + "xy":  "",
		"ff" + example[2:]:         "",
		example[:54]:               "",
		strings.ToUpper(example):   "",
		"00-00000000000000000000000000000000-00f067aa0ba902b7-01": "",
		"00-4bf92f3577b34da6a3ce929d0e0e4736-0000000000000000-01": "",
		"00-4bf92f3577b34da6a3ce929d0e0e47$(-00f067aa0ba902b7-01": "",
	} {
		if got := Parse(text).String(); got != want {
			t.Errorf("%q gave %q, want %q", text, got, want)
		}
	}
}

// What is passed on reaches a command's environment, and the log.
func FuzzParse(f *testing.F) {
	f.Add(example)
	f.Add("cc" + example[2:] + "-\n")
	f.Fuzz(func(t *testing.T, text string) {
		p := Parse(text)
		if out := p.String(); Parse(out) != p || strings.Trim(out, "0123456789abcdef-") != "" || out != "" && !strings.Contains(text, out[2:]) {
			t.Errorf("%q gave %q", text, out)
		}
	})
}
