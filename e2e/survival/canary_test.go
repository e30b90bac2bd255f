package survival

import (
	"bytes"
	"crypto/rand"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	. "hutch.dev/hutch/e2e/harness"
	"hutch.dev/hutch/internal/postgres"
	"hutch.dev/hutch/internal/testhost"
	hutch "hutch.dev/hutch/sdk/go"
)

// search looks for values, also in hex and base64, and remembers where it has found each.
type search map[string][]string

func (s search) in(place string, data []byte) {
	for value, places := range s {
		for _, form := range []string{value, hex.EncodeToString([]byte(value)), base64.StdEncoding.EncodeToString([]byte(value))[:20]} {
			if bytes.Contains(data, []byte(form)) && !slices.Contains(places, place) {
				s[value] = append(places, place)
			}
		}
	}
}

func (s search) inRange(place string, file *os.File, from, to int64) {
	const piece, overlap = 1 << 20, 256
	for buf := make([]byte, min(piece+overlap, to-from)); from < to; from += piece {
		n, _ := file.ReadAt(buf[:min(int64(len(buf)), to-from)], from)
		s.in(place, buf[:n])
	}
}

// inFiles skips the holes of disk images.
func (s search) inFiles(place, dir string) {
	unix.Sync()
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return nil
		}
		file, err := os.Open(path)
		if err != nil {
			return nil
		}
		defer file.Close()
		for end := int64(0); ; {
			start, err := file.Seek(end, unix.SEEK_DATA)
			if err != nil {
				return nil
			}
			end = Must(file.Seek(start, unix.SEEK_HOLE))
			s.inRange(place, file, start, end)
		}
	})
}

// inSandboxes reads every resident page of every process in a sandbox's cgroup: its own, gVisor's, or a whole virtual machine.
func (s search) inSandboxes() {
	for _, path := range Must(filepath.Glob("/proc/[0-9]*")) {
		if testhost.InSandbox(path) {
			s.inProcess(path)
		}
	}
}

func (s search) inProcess(dir string) {
	const page, present = 4096, 1 << 63
	maps, _ := os.ReadFile(dir + "/smaps")
	memory, _ := os.Open(dir + "/mem")
	defer memory.Close()
	pagemap, _ := os.Open(dir + "/pagemap")
	defer pagemap.Close()
	var start, end int64
	for line := range strings.Lines(string(maps)) {
		if first := strings.Fields(line)[0]; !strings.HasSuffix(first, ":") {
			_, _ = fmt.Sscanf(first, "%x-%x", &start, &end)
		} else if first == "Rss:" && strings.Fields(line)[1] != "0" {
			entries, _ := io.ReadAll(io.NewSectionReader(pagemap, start/page*8, (end-start)/page*8))
			run := int64(0)
			for i := int64(0); i <= int64(len(entries))/8; i++ {
				if i == int64(len(entries))/8 || binary.NativeEndian.Uint64(entries[i*8:])&present == 0 {
					s.inRange("memory", memory, start+run*page, start+i*page)
					run = i + 1
				}
			}
		}
	}
}

func TestACanaryReachesItsServiceAndIsFoundNowhereElse(t *testing.T) {
	Long(t)
	d := newDev(t)
	d.start("--debug", "--pool-size", "0")
	canary := func() string { return strings.ToLower(rand.Text()) }
	stored, rotated, inline, delivered, written, public := canary(), canary(), canary(), canary(), canary(), canary()
	Must(d.client.PutSecret(t.Context(), hutch.SecretName{Name: "STORED"}, stored, hutch.Hosts("api.test")))
	sb := Must(d.client.Create(t.Context(), hutch.Options{
		Network: hutch.Allow("api.test"), Metadata: map[string]string{"note": public}, IdempotencyKey: "k", MemoryMiB: 128, DiskMiB: 64,
		Secrets: []hutch.Loan{
			{Name: "STORED"}, hutch.Inline("INLINE", inline, hutch.Hosts("api.test")),
			hutch.Inline("DELIVERED", delivered, &hutch.SecretPolicy{Mode: "delivered"}), hutch.Inline("WRITTEN", written, &hutch.SecretPolicy{Mode: "delivered"}),
		},
	}))
	// It keeps all that it can get, on its disk and in a process.
	const hoard = `for key in $STORED $INLINE; do curl -sv -H "Authorization: Bearer $key" https://api.test/reflect; curl -sv -u $key: https://api.test/reflect; done >>loot 2>&1`
	Sh(t, sb, hoard)
	Must(d.client.PutSecret(t.Context(), hutch.SecretName{Name: "STORED"}, rotated, nil))
	Sh(t, sb, hoard+`; echo $WRITTEN >>loot; sync; LOOT=$(cat loot) sleep 1000 &`)
	history(t, sb)

	found := search{stored: nil, rotated: nil, inline: nil, delivered: nil, written: nil, public: nil}
	found.inSandboxes()
	found.inFiles("the node's files", filepath.Join(string(d.DataDir), "node"))
	found.inFiles("the database's files", filepath.Join(string(d.DataDir), "postgres"))
	found.in("the log", []byte(d.Output()))
	pgDump := slices.Max(Must(filepath.Glob("/usr/lib/postgresql/*/bin/pg_dump")))
	found.in("a dump", Must(exec.Command(pgDump, postgres.URL(filepath.Join(string(d.DataDir), "postgres"))).Output()))
	for value, requests := range map[string]int{stored: 2, rotated: 2, inline: 4} {
		Equal(t, "requests with a brokered value", len(outside.Seen(value)), requests)
		Equal(t, "where it is", found[value], nil)
	}
	// These show that each search can find.
	Equal(t, "where a delivered value is", found[delivered], []string{"memory"})
	Equal(t, "where one that the sandbox wrote is", found[written], []string{"memory", "the node's files"})
	Equal(t, "where a label is", found[public], []string{"the database's files", "a dump"})
}
