package tools

import (
	"testing"

	"hutch.dev/hutch/internal/fault"
)

func FuzzArguments(f *testing.F) {
	f.Add([]byte(`{"command": "a", "timeout": 5.0, "background": null, "list": ["b"]}`))
	params := append(runCommand.parameters(true), param{name: "list", kind: texts})
	f.Fuzz(func(t *testing.T, raw []byte) {
		args, err := parse(params, raw)
		if err != nil && !fault.Is(err, fault.InvalidArgument) {
			t.Fatal(err)
		} else if err == nil && (args.text("command") == "" || args.seconds("timeout") < 0 || len(args.texts("list")) > len(raw)) {
			t.Fatalf("%s is taken as %v", raw, args)
		}
	})
}
