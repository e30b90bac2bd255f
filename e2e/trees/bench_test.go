package trees

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// BenchmarkLargeWorkspace has 50,000 files of about 1 KiB, in 500 directories.
func BenchmarkLargeWorkspace(b *testing.B) {
	const files = 50_000
	box, edits := newBox(b, newOrg(b)), 0
	for i := range files {
		box.write(numbered(i), strings.Repeat(fmt.Sprintf("line %05d\n", i), 93))
	}
	edit := func() {
		edits++
		box.write(numbered(edits*7919%files), fmt.Sprint("edit ", edits))
	}
	// Neither Hutch nor git believes the times of a file that is this new.
	time.Sleep(time.Second)
	head := box.commit("").Object
	run := func(name string, work func()) {
		b.Run(name, func(b *testing.B) {
			for unix.Sync(); b.Loop(); {
				work()
			}
		})
	}
	run("unchanged", func() { box.commit(head) })
	// In turns, so that both meet the same load on the machine.
	b.Run("one file", func(b *testing.B) {
		repository := "--git-dir=" + b.TempDir()
		inGit := func() {
			git(box.dir, repository, "--work-tree=.", "add", "-A")
			git(box.dir, repository, "--work-tree=.", "commit", "-qm", "An edit")
		}
		git(box.dir, repository, "--work-tree=.", "init")
		inGit()
		times := map[string][]float64{}
		for unix.Sync(); b.Loop(); {
			edit()
			for name, commit := range map[string]func(){"hutch": func() { head = box.commit(head).Object }, "git": inGit} {
				began := time.Now()
				commit()
				times[name] = append(times[name], time.Since(began).Seconds()*1000)
			}
		}
		b.ReportMetric(0, "ns/op")
		for name, all := range times {
			slices.Sort(all)
			b.ReportMetric(all[len(all)/2], name+"-median-ms")
		}
	})
	run("first", func() {
		cold := newBox(b, newOrg(b))
		cold.dir = box.dir
		cold.commit("")
	})
	run("fill", func() { box.filled(head) })
}
