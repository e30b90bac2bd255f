package trail

import (
	"strings"
	"testing"

	"hutch.dev/hutch/migrations"
)

func TestRecordsFromBeforeTheChainAreSealed(t *testing.T) {
	o := org{New(app, keys), t, oldOrg}
	must(o.Seal(t.Context()))
	must(o.Checkpoint(t.Context(), o.id))
	o.add(2500, 0)
	must(0, migrations.Apply(t.Context(), app))
	all := o.scan(Filter{})
	t.Log(len(all), len(o.scan(Filter{Action: "files.*"})), must(migrations.Restricted(t.Context(), app)), must(migrations.Restricted(t.Context(), owner)))
	for _, e := range must(o.Read(t.Context(), o.id, 0, 4)) {
		t.Log(strings.TrimSpace(string(e.Line)))
	}
}
