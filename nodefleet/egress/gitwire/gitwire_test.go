package gitwire

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"strings"
	"testing"

	"hutch.dev/hutch/internal/limits"
)

var (
	zero, one, two = strings.Repeat("0", 40), strings.Repeat("a", 40), strings.Repeat("b", 40)
	update         = one + " " + two + " refs/heads/main"
	certificate    = []string{"push-cert\x00 report-status\n", "certificate version 0.1\n", "nonce 1\n", "\n"}
	signed         = []string{"-----BEGIN PGP SIGNATURE-----\n", "\n", "iQEz+/=\n", "-----END PGP SIGNATURE-----\n", "push-cert-end\n"}
)

func section(lines ...string) string {
	var out []byte
	for _, line := range lines {
		out = packet(out, line)
	}
	return string(out) + flush
}

func certify(lines ...string) string {
	return section(append(append(certificate[:len(certificate):len(certificate)], lines...), signed...)...)
}

// bodies has what each is read as, or a part of its error.
var bodies = map[string]string{
	flush: "probe",
	section(update+"\x00 report-status") + "PACK....":                                               "refs/heads/main []",
	section("shallow "+one+"\n", zero+" "+one+" refs/tags/é\x00\n", one+" "+zero+" refs/heads/b\n"): "+refs/tags/é -refs/heads/b []",
	section(update+"\x00push-options") + section("ci.skip", "a=b c\n") + "PACK":                     "refs/heads/main [ci.skip a=b c]",
	section(strings.Repeat("0", 64)+" "+strings.Repeat("c", 64)+" refs/heads/a") + "PACK":           "+refs/heads/a []",
	certify(update[:50], update[50:]+"\n"+one+" "+zero+" refs/x\n") + "PACK":                        "refs/heads/main -refs/x []",

	"":                                           "pkt-line",
	"0001":                                       "pkt-line",
	"+004":                                       "pkt-line",
	section(update)[:60]:                         "pkt-line",
	section(update) + "junk":                     "pkt-line",
	flush + section(update):                      "a command is not",
	section("shallow " + one):                    "a command is not",
	section(update, update+"\x00x"):              "a command is not",
	section(update + " "):                        "a command is not",
	section(update + "\n\n"):                     "a command is not",
	section(update + "/../x"):                    "a command is not",
	section(one + " " + two + " HEAD"):           "a command is not",
	section(update) + section("a\nb"):            "not text",
	section(update, "push-cert\x00"):             "a command is not",
	section(append(certificate, update+"\n")...): "certificate",
	certify(update+"\n", "-----BEGIN PGP SIGNATURE-----\n", update+"2\n"): "certificate",
}

func describe(p *Push, err error) (text string) {
	if err != nil {
		return err.Error()
	} else if len(p.Refs) == 0 {
		return "probe"
	}
	for _, ref := range p.Refs {
		text += map[bool]string{true: "+"}[ref.Create] + map[bool]string{true: "-"}[ref.Delete] + ref.Name + " "
	}
	return text + fmt.Sprint(p.Options)
}

func zipped(text string) *bytes.Buffer {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return &out
}

func TestRead(t *testing.T) {
	for body, want := range bodies {
		for _, got := range []string{describe(Read(strings.NewReader(body), "")), describe(Read(zipped(body), "gzip"))} {
			if !strings.Contains(got, want) || strings.HasSuffix(want, "]") && got != want {
				t.Errorf("%q: %s, want %s", body, got, want)
			}
		}
	}
	line := strings.TrimSuffix(section(update), flush)
	for got, want := range map[string]string{
		describe(Read(zipped(strings.Repeat(line, limits.PushRefs+1)+flush), "gzip")) + " ": "more than",
		describe(Read(zipped(strings.Repeat("0004", limits.PushCommands)), "gzip")):         "more than",
		describe(Read(strings.NewReader(flush), "gzip")):                                    "not gzip, as it says",
		describe(Read(strings.NewReader(flush), "br")):                                      "its encoding",
	} {
		if !strings.Contains(got, want) {
			t.Errorf("%.100s, want %s", got, want)
		}
	}
}

func TestARefusalFitsTheClient(t *testing.T) {
	report := section("unpack ok\n", "ng refs/heads/main no way\n")
	for capabilities, want := range map[string]string{"": "", "report-status": report, "report-status-v2 side-band-64k": section("\x01" + report)} {
		p, _ := Read(strings.NewReader(section(update+"\x00"+capabilities)), "")
		if got, ok := p.Refusal("no\nway"); string(got) != want || ok != (want != "") {
			t.Errorf("%s: %q", capabilities, got)
		}
	}
}

func FuzzRead(f *testing.F) {
	for body := range bodies {
		f.Add(body)
	}
	f.Fuzz(func(t *testing.T, body string) {
		p, err := Read(strings.NewReader(body), "")
		if err != nil {
			return
		} else if len(p.Refs) == 0 && body != flush {
			t.Fatal("more than a probe passes for one")
		}
		for _, ref := range p.Refs {
			if !strings.HasPrefix(ref.Name, "refs/") || strings.ContainsAny(ref.Name, " \n\x00") || len(ref.Old) != len(ref.New) {
				t.Fatalf("%+v", ref)
			}
		}
	})
}
