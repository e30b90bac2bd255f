package policy

import (
	"bytes"
	"cmp"
	"iter"
	"math"
	"math/bits"
	"slices"
	"strconv"
)

// index finds the few rules that an action could match, so that a decision costs little more for the others.
type index struct {
	actions map[string]*actionIndex
	// always has the rules that no literal tells apart.
	always set
}

type actionIndex struct {
	rules  set
	fields []*fieldIndex
}

// fieldIndex is a trie of the literals that rules look for in one field.
type fieldIndex struct {
	field
	rules set
	root  [256]*trie
	ends  int
}

type trie struct {
	labels   []byte
	children []*trie
	rules    []int
	// end numbers those that have rules.
	end int
}

// set is of small numbers.
type set []uint64

func newSet(n int) set       { return make(set, n/64+1) }
func (s set) add(n int)      { s[n/64] |= 1 << (n % 64) }
func (s set) has(n int) bool { return s[n/64]&(1<<(n%64)) != 0 }

// newIndex files each rule under the one of its clauses that the fewest others share.
func newIndex(rules []*rule) index {
	x := index{actions: map[string]*actionIndex{}, always: newSet(len(rules))}
	clauses, uses := make([][]clause, len(rules)), map[atom]int{}
	for n, r := range rules {
		clauses[n] = r.clauses()
		for _, a := range slices.Concat(clauses[n]...) {
			uses[a]++
		}
	}
	weight := func(c clause) (sum float64) {
		for _, a := range c {
			sum += float64(uses[a]) / math.Pow(float64(min(len(a.text), 8)), 2)
		}
		return sum
	}
	fields := map[field]*fieldIndex{}
	for n, r := range rules {
		var used []*fieldIndex
		if len(clauses[n]) == 0 {
			x.always.add(n)
		} else {
			for _, a := range slices.MinFunc(clauses[n], func(a, b clause) int { return cmp.Compare(weight(a), weight(b)) }) {
				if fields[a.field] == nil {
					fields[a.field] = &fieldIndex{field: a.field, rules: newSet(len(rules))}
				}
				fields[a.field].add(a.text, n)
				used = including(used, fields[a.field])
			}
		}
		for _, name := range r.actions {
			if x.actions[name] == nil {
				x.actions[name] = &actionIndex{rules: newSet(len(rules))}
			}
			x.actions[name].rules.add(n)
			x.actions[name].fields = including(x.actions[name].fields, used...)
		}
	}
	return x
}

func including[T comparable](list []T, more ...T) []T {
	for _, item := range more {
		if !slices.Contains(list, item) {
			list = append(list, item)
		}
	}
	return list
}

func (f *fieldIndex) add(text string, rule int) {
	if f.root[text[0]] == nil {
		f.root[text[0]] = &trie{}
	}
	t := f.root[text[0]]
	for _, c := range []byte(text[1:]) {
		i := bytes.IndexByte(t.labels, c)
		if i < 0 {
			i, t.labels, t.children = len(t.labels), append(t.labels, c), append(t.children, &trie{})
		}
		t = t.children[i]
	}
	if t.rules == nil {
		t.end = f.ends
		f.ends++
	}
	t.rules = append(t.rules, rule)
	f.rules.add(rule)
}

// candidates yields, in order, every rule on the action whose hosts and condition are not plainly false.
func (x *index) candidates(s *subject) iter.Seq[int] {
	return func(yield func(int) bool) {
		a := x.actions[s.Name]
		if a == nil {
			return
		}
		found := slices.Clone(x.always)
		for _, f := range a.fields {
			if !f.search(s.value(f.variable), found) {
				for i := range found {
					found[i] |= f.rules[i]
				}
			}
		}
		for i := range found {
			for word := found[i] & a.rules[i]; word != 0; word &= word - 1 {
				if !yield(i*64 + bits.TrailingZeros64(word)) {
					return
				}
			}
		}
	}
}

// search adds the rules whose literals a value has, and reports whether it could tell.
func (f *fieldIndex) search(value any, found set) bool {
	seen := newSet(f.ends)
	switch v := value.(type) {
	case string:
		f.scan(v, seen, found)
	case int64:
		f.scan(strconv.FormatInt(v, 10), seen, found)
	case []string:
		for _, item := range v {
			f.scan(item, seen, found)
		}
	case []Ref:
		for _, ref := range v {
			for _, text := range [...]string{ref.Name, ref.Old, ref.New} {
				f.scan(text, seen, found)
			}
		}
	case map[string]string:
		item, present := v[f.member]
		f.scan(item, seen, found)
		return present && f.member != ""
	default:
		return false
	}
	return true
}

func (f *fieldIndex) scan(text string, seen, found set) {
	for start := range len(text) {
		for t, next := f.root[text[start]], start+1; t != nil; next++ {
			if t.rules != nil && !seen.has(t.end) {
				seen.add(t.end)
				for _, n := range t.rules {
					found.add(n)
				}
			}
			if next == len(text) {
				break
			}
			i := slices.Index(t.labels, text[next])
			if i < 0 {
				break
			}
			t = t.children[i]
		}
	}
}
