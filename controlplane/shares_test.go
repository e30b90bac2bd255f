package controlplane

import (
	"fmt"
	"strings"
	"testing"

	"hutch.dev/hutch/controlplane/db"
)

func TestFreePlacesGoToTheOrgThatHasFewest(t *testing.T) {
	for _, c := range []struct {
		name string
		// A ticket is its org and then its nodes, and a place that is held or free its org and its node, or its node. Each is a letter.
		tickets, held, free string
		want                string
	}{
		{"until it has caught up", "ax ax bx bx bx bx", "ax ax ax", "xxxxx", "b2x b3x b4x a0x b5x"},
		{"in the order of the line, between equals", "bx ax bx ax", "", "xxx", "b0x a1x b2x"},
		{"what it has on other nodes doesn't count", "bx ax", "ay ay ay bx", "x", "a1x"},
		{"one that waits for a full node holds up nobody", "ay ax bx", "bx", "xx", "a1x b2x"},
		{"on the node with most room", "axy axy axy", "", "xyyy", "a0y a1y a2x"},
		{"none without room", "ax bx", "", "", ""},
	} {
		var tickets []db.ListGrantedTicketsRow
		for i, ticket := range strings.Fields(c.tickets) {
			tickets = append(tickets, db.ListGrantedTicketsRow{ID: fmt.Sprint(ticket[:1], i), OrgID: ticket[:1], Nodes: strings.Split(ticket[1:], "")})
		}
		var held []db.CountPlacesRow
		for place := range strings.FieldsSeq(c.held) {
			held = append(held, db.CountPlacesRow{OrgID: place[:1], Node: place[1:], Taken: int64(strings.Count(c.held, place))})
		}
		free := map[string]int64{"x": int64(strings.Count(c.free, "x")), "y": int64(strings.Count(c.free, "y"))}
		var given []string
		err := shareOut(tickets, free, held, func(id, node string) (bool, error) {
			given = append(given, id+node)
			return true, nil
		})
		if got := strings.Join(given, " "); got != c.want || err != nil {
			t.Errorf("%s: got %q and %v, want %q", c.name, got, err, c.want)
		}
	}
}
