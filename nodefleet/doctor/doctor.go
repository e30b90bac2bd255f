// Package doctor checks whether a host can run sandboxes, and says how to mend what it finds. It changes nothing.
package doctor

import (
	"context"
	"io/fs"
	"slices"
	"strings"

	"hutch.dev/hutch/nodefleet/box"
)

// Verdict is how a check came out.
type Verdict string

// The verdicts.
const (
	OK Verdict = "ok"
	// Warning means that sandboxes run, though less safely or less well, or that only another runtime is affected.
	Warning Verdict = "warning"
	// Failed means that the runtime in question can't run.
	Failed Verdict = "failed"
)

// Finding is one check's result.
type Finding struct {
	Check   string  `json:"check"`
	Verdict Verdict `json:"verdict"`
	Detail  string  `json:"detail"`
	Fix     string  `json:"fix,omitempty"`
	// Blocks names the runtimes that can't run because of it.
	Blocks []string `json:"blocks,omitempty"`
}

// Host is what is checked.
type Host struct {
	// Files is its root directory.
	Files fs.FS
	// DataDir is where a node would keep sandboxes' files. It need not exist.
	DataDir string
}

// Report is the result of every check.
type Report struct {
	Findings []Finding `json:"findings"`
	// Usable are the runtimes that nothing blocks. Only a node's start, which runs a sandbox, proves one.
	Usable []string `json:"usable"`
}

// Examine runs every check. A finding has failed if it blocks runtime or, when that is empty, if none is usable.
func Examine(ctx context.Context, h Host, runtime string) Report {
	r := Report{Usable: slices.Clone(box.Runtimes), Findings: []Finding{
		checkRoot(), checkLinux(), checkCgroups(), checkLandlock(), checkLoop(), checkImageDrives(), checkNftables(),
		checkKVM(h), checkTun(), checkFirecracker(ctx), checkGuestKernel(), checkRunsc(ctx), checkTools(), checkErofs(),
		checkReflink(h), checkFreeDisk(h), checkKSM(h), checkSwap(h), checkMitigations(h), checkSMT(h),
	}}
	for _, f := range r.Findings {
		r.Usable = slices.DeleteFunc(r.Usable, func(name string) bool { return slices.Contains(f.Blocks, name) })
	}
	for i, f := range r.Findings {
		if slices.Contains(f.Blocks, runtime) || runtime == "" && len(f.Blocks) > 0 && len(r.Usable) == 0 {
			r.Findings[i].Verdict = Failed
		}
	}
	return r
}

func fine(check, detail string) Finding { return Finding{Check: check, Verdict: OK, Detail: detail} }

func problem(check, detail, fix string, blocks ...string) Finding {
	return Finding{Check: check, Verdict: Warning, Detail: detail, Fix: fix, Blocks: blocks}
}

// refusal splits an error of Hutch's, which ends with ": " and its fix.
func refusal(check string, err error, blocks ...string) Finding {
	text := err.Error()
	if i := strings.LastIndex(text, ": "); i >= 0 {
		return problem(check, text[:i], text[i+2:], blocks...)
	}
	return problem(check, text, "see docs/runtimes.md", blocks...)
}

func (h Host) read(name string) string {
	data, _ := fs.ReadFile(h.Files, name)
	return strings.TrimSpace(string(data))
}
