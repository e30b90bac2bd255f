package netpolicy

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

type portRange struct{ first, last uint16 }

// ports are sorted ranges that don't touch. None means every port.
type ports []portRange

func parsePorts(text string) (ports, error) {
	var all ports
	for part := range strings.SplitSeq(text, ",") {
		from, to, isRange := strings.Cut(part, "-")
		if !isRange {
			to = from
		}
		first, firstErr := strconv.ParseUint(strings.TrimSpace(from), 10, 16)
		last, lastErr := strconv.ParseUint(strings.TrimSpace(to), 10, 16)
		if firstErr != nil || lastErr != nil || first == 0 || first > last {
			return nil, errors.New("ports are from 1 to 65535, as in :443, :80,443 or :8000-8100")
		}
		all = append(all, portRange{uint16(first), uint16(last)})
	}
	return merge(all), nil
}

func merge(all ports) (merged ports) {
	slices.SortFunc(all, func(a, b portRange) int { return cmp.Compare(a.first, b.first) })
	for _, r := range all {
		if n := len(merged) - 1; n >= 0 && int(r.first) <= int(merged[n].last)+1 {
			merged[n].last = max(merged[n].last, r.last)
		} else {
			merged = append(merged, r)
		}
	}
	return merged
}

func (p ports) ranges() ports {
	if len(p) == 0 {
		return ports{{1, 65535}}
	}
	return p
}

func (p ports) has(port uint16) bool {
	return len(p) == 0 || slices.ContainsFunc(p, func(r portRange) bool { return r.first <= port && port <= r.last })
}

func (p ports) cover(other ports) bool {
	for _, want := range other.ranges() {
		if !slices.ContainsFunc(p.ranges(), func(r portRange) bool { return r.first <= want.first && want.last <= r.last }) {
			return false
		}
	}
	return true
}

func (p ports) String() string {
	parts := make([]string, len(p))
	for i, r := range p {
		if parts[i] = fmt.Sprint(r.first); r.last != r.first {
			parts[i] += fmt.Sprint("-", r.last)
		}
	}
	return strings.Join(parts, ",")
}
