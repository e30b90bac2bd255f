package trail

import (
	"errors"
	"fmt"
	"testing"
)

// retain returns the oldest record that is kept, and the last that is warned of.
func (o org) retain() string {
	if err := o.Retain(o.t.Context()); err != nil && !errors.Is(err, ErrTampered) {
		o.t.Error(err)
	}
	must(0, o.Flush(o.t.Context(), o.id))
	s := must(o.Status(o.t.Context(), o.id))
	equal(o.t, "where reading begins", must(o.Read(o.t.Context(), o.id, 0, 1))[0].Seq, s.First)
	return fmt.Sprint(s.First, s.PruneThrough)
}

func (o org) wait(hours int) {
	o.meddle(fmt.Sprintf(`UPDATE audit_retention SET warned_at = warned_at - interval '%d hours' WHERE org_id = $1`, hours))
}

func TestPruningIsWarnedOfAndLeavesTheChainWhole(t *testing.T) {
	o := newOrg(t)
	o.add(3, 100)
	o.add(2, 85)
	o.add(1, 50)
	o.add(1, 100) // As from a spool that came late.
	equal(t, "at first", o.retain(), "1 5")
	o.wait(167)
	equal(t, "an hour early", o.retain(), "1 5")
	equal(t, "warnings", len(o.scan(Filter{Action: "audit.retention_warning"})), 1)
	o.wait(1)
	equal(t, "after a week, of which these records have not aged", o.retain(), "4 5")
	contains(t, string(o.scan(Filter{Action: "audit.prune"})[0].Details), `"retention_days":90,"from":1,"through":3`)
	contains(t, o.verify(), "4 to 12, signed to 12")

	o.wait(168)
	must(app.Exec(t.Context(), `SELECT audit_set_retention($1, 30)`, o.id))
	equal(t, "a shorter retention", o.retain(), "4 7")
	o.wait(168)
	must(app.Exec(t.Context(), `SELECT audit_set_retention($1, 365)`, o.id))
	equal(t, "a longer one", o.retain(), "4 0")

	o.meddle(`DELETE FROM audit_chain WHERE org_id = $1 AND seq = 4`)
	contains(t, o.verify(), "record 4 is missing")
}

func TestAnExportThatPruningOvertakesSaysSo(t *testing.T) {
	o := newOrg(t)
	o.add(batchRecords+2, 100)
	o.retain()
	o.wait(168)
	pruned := false
	equal(t, "its error", o.Export(t.Context(), o.id, Filter{}, func([]byte) error {
		if !pruned {
			o.retain()
		}
		pruned = true
		return nil
	}), ErrPruned)
	contains(t, o.verify(), "1003 to")
}
