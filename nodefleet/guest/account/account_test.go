package account

import (
	"fmt"
	"strings"
	"testing"
)

func TestLookup(t *testing.T) {
	const passwd = "ann:x:1000:100::/home/ann:/bin/bash\n\nbroken\nbig:x:70000:1::/:\n"
	const group = "staff:x:50:bob,ann\nusers:x:100:ann\nother:x:60:anne\n"
	for _, saved := range []func(string) string{
		func(text string) string { return text },
		func(text string) string { return "\uFEFF" + strings.ReplaceAll(text, "\n", " \r\n") },
	} {
		for spec, want := range map[string]string{
			"ann": "ann 1000 100 [100 50] /home/ann /bin/bash", "1000:other": "ann 1000 60 [60 50 100] /home/ann /bin/bash",
			"": "root 0 0 [0] /root ", "root:7": "root 0 7 [7] /root ", "4242": "4242 4242 4242 [4242] / ",
			"bob": `the sandbox has no user "bob"`, "big": "big 65534 1 [1] / ", "ann:none": `the sandbox has no group "none"`,
		} {
			u, err := lookup(spec, parseTable(strings.NewReader(saved(passwd))), parseTable(strings.NewReader(saved(group))))
			got := fmt.Sprint(err)
			if err == nil {
				got = fmt.Sprintf("%s %d %d %v %s %s", u.Name, u.UID, u.GID, u.Groups, u.Home, u.Shell)
			}
			if got != want {
				t.Errorf("%q: got %q, want %q", spec, got, want)
			}
		}
	}
}
