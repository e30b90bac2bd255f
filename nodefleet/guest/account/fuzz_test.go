package account

import (
	"slices"
	"strings"
	"testing"
)

func FuzzLookup(f *testing.F) {
	f.Add("a:staff", "\uFEFFa:x:1000:1000::/home/a:/bin/sh\r\nbig:x:4294967295:0:::\n", "staff:x:50:a,b\n")
	f.Fuzz(func(t *testing.T, spec, passwd, groups string) {
		u, err := lookup(spec, parseTable(strings.NewReader(passwd)), parseTable(strings.NewReader(groups)))
		if err == nil && (u.UID > maxID || u.Groups[0] != u.GID || slices.Max(u.Groups) > maxID || len(u.Groups) > maxGroups+1) {
			t.Fatalf("%+v", u)
		}
	})
}
