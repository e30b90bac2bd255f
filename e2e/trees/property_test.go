package trees

import (
	"crypto/sha256"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path"
	"reflect"
	"slices"
	"strings"
	"testing"

	"hutch.dev/hutch/controlplane/workspace"
	"hutch.dev/hutch/internal/tree"
)

// edit makes random changes. Those that the filesystem refuses, as an earlier one is in their way, are as good as none.
func (b *box) edit(r *rand.Rand, count int) {
	paths, dirs := []string{"none"}, []string{"."}
	for _, e := range model(b.dir) {
		if paths = append(paths, e.Path); e.Type == tree.Directory {
			dirs = append(dirs, e.Path)
		}
	}
	for range count {
		old := paths[r.IntN(len(paths))]
		fresh := path.Join(dirs[r.IntN(len(dirs))], fmt.Sprint([]string{"a", "a.", "a-", "\xff\n", "é "}[r.IntN(5)], r.IntN(300)))
		content := []byte(strings.Repeat(fmt.Sprint(r.IntN(500)), r.IntN(4)*r.IntN(100)))
		switch n := r.IntN(40); {
		case n < 22:
			_ = os.WriteFile(b.path(fresh), content, 0o644)
			paths = append(paths, fresh)
		case n < 25:
			_ = os.Mkdir(b.path(fresh), 0o755)
			dirs = append(dirs, fresh)
		case n < 27:
			_ = os.Symlink("missing/"+fresh, b.path(fresh))
		case n < 28:
			_ = os.Link(b.path(old), b.path(fresh))
		case n < 32:
			_ = os.WriteFile(b.path(old), content, 0o644)
		case n < 35:
			_ = os.Chmod(b.path(old), os.FileMode(r.IntN(0o1000)))
		case n < 38:
			_ = os.Rename(b.path(old), b.path(fresh))
		default:
			_ = os.RemoveAll(b.path(old))
		}
	}
}

func order(a, b string) int { return slices.Compare(strings.Split(a, "/"), strings.Split(b, "/")) }

func modelDiff(before, after []tree.Entry, from string) (changes []workspace.Change) {
	byPath := map[string]workspace.Change{}
	for _, e := range before {
		byPath[e.Path] = workspace.Change{Before: &e}
	}
	for _, e := range after {
		byPath[e.Path] = workspace.Change{Before: byPath[e.Path].Before, After: &e}
	}
	for path, c := range byPath {
		if !reflect.DeepEqual(c.Before, c.After) && order(path, from) > 0 {
			changes = append(changes, c)
		}
	}
	slices.SortFunc(changes, func(a, b workspace.Change) int { return order(a.Path(), b.Path()) })
	return changes
}

func TestRandomEditsSurviveCommitAndFill(t *testing.T) {
	ctx, r, b := t.Context(), rand.New(rand.NewPCG(1, 2)), newBox(t, newOrg(t))
	var base workspace.Committed
	var before []tree.Entry
	for round, edits := range []int{2500, 3, 60, 1, 400, 10} {
		b.edit(r, edits)
		c, want := b.commit(base.Object), model(b.dir)
		stored := b.open(c.Object)
		if got := must(collect(stored.List(ctx, "", ""))); !slices.Equal(got, want) || c.Entries != int64(len(want)) || len(want) < 1000 {
			t.Fatalf("round %d: %d entries listed and %d counted, of %d", round, len(got), c.Entries, len(want))
		}
		for i := range 10 {
			e, after := want[r.IntN(len(want))], want[r.IntN(len(want))].Path
			dir, _ := tree.Split(e.Path)
			after = []string{"", after, after + "0", e.Path}[i%4]
			below := slices.DeleteFunc(slices.Clone(want), func(e tree.Entry) bool {
				return dir != "" && !strings.HasPrefix(e.Path, dir+"/") || order(e.Path, after) <= 0
			})
			if got := must(collect(stored.List(ctx, dir, after))); !slices.Equal(got, below) {
				t.Fatalf("round %d: below %q and after %q are %d entries, not %d", round, dir, after, len(got), len(below))
			}
			if got := must(collect(workspace.Diff(ctx, b.open(base.Object), stored, after))); !reflect.DeepEqual(got, modelDiff(before, want, after)) {
				t.Fatalf("round %d: after %q are %d changes, not %d", round, after, len(got), len(modelDiff(before, want, after)))
			}
			if e.Type == tree.File {
				if got, content, err := stored.Open(ctx, e.Path); must(got, err) != e || sha256.Sum256(must(io.ReadAll(content))) != e.SHA256 {
					t.Fatalf("round %d: %q came back changed", round, e.Path)
				}
			}
		}
		// Every other round goes on in a box that was filled, whose cache is primed.
		if round%2 == 1 {
			if b = b.filled(c.Object); !slices.Equal(model(b.dir), want) {
				t.Fatalf("round %d: a fill differs", round)
			}
		}
		base, before = c, want
	}
	if afresh := b.commit(""); afresh.Digest != base.Digest || afresh.Object == base.Object || afresh.Bytes != base.Bytes {
		t.Errorf("at once %+v, and step by step %+v", afresh, base)
	}
}
