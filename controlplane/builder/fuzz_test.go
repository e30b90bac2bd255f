package builder

import (
	"testing"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"

	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/layer"
)

func FuzzDockerfile(f *testing.F) {
	f.Add("\uFEFFARG A=base\r\nFROM $A AS one\r\nRUN --mount=type=cache,target=/c <<E\r\necho\r\nE\r\nCOPY --from=one --chmod=u+x a b\r\nONBUILD ENV a=b\r\n", "one")
	f.Add("# escape=`\nFROM base\nHEALTHCHECK CMD [\"a\"]\n", "")
	f.Fuzz(func(t *testing.T, text, target string) {
		d, err := Parse(text, target)
		if fault.Is(fault.From(err), fault.Internal) && err != nil {
			t.Fatal(err)
		} else if err != nil {
			return
		}
		for _, command := range d.stages[d.target].Commands {
			if trigger, ok := command.(*instructions.OnbuildCommand); ok {
				_, _ = parseTrigger(trigger.Expression)
			}
		}
	})
}

// The bound is what keeps a short word from taking a replica's memory.
func FuzzExpansionStaysInItsBound(f *testing.F) {
	for _, seed := range []string{"$a${b:-$a}", `"${a//?/$b}"`, "${a/x/${b//y/$a}}$1b", `${a%%x}\$a'$b'`} {
		f.Add(seed, "xxyx", "yy", false)
	}
	f.Fuzz(func(t *testing.T, word, a, b string, raw bool) {
		vars := variables{"a": a, "b": b, "1": a}
		// A byte that is not UTF-8 comes out as three.
		if got, err := (&Build{Dockerfile: &Dockerfile{escape: '\\'}}).expander(vars, raw)(word); err == nil && len(got) > 3*vars.bound(word) {
			t.Fatalf("%q came to %d bytes, and its bound is %d", word, len(got), vars.bound(word))
		}
	})
}

func FuzzMode(f *testing.F) {
	f.Add("4755")
	f.Add("u+s,go=rX")
	f.Fuzz(func(t *testing.T, text string) {
		if apply, err := parseMode(text); err == nil && apply != nil && apply(&layer.Entry{Kind: layer.File, Mode: 0o644}) > 0o7777 {
			t.Fatalf("%q changes a file's type", text)
		}
	})
}
