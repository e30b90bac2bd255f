package usage

import (
	"net/url"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"hutch.dev/hutch/internal/fault"
)

func FuzzQuery(f *testing.F) {
	f.Add("from=2027-01-01&to=2027-01-31&group_by=day&group_by=label:team&metadata=a%3Db&all_projects=TRUE")
	f.Fuzz(func(t *testing.T, text string) {
		query, _ := url.ParseQuery(text)
		req, err := RequestOf(query)
		if err == nil {
			if again, err := RequestOf(Values(req)); err != nil || !proto.Equal(again, req) {
				t.Fatalf("%v came back as %v, %v", req, again, err)
			}
			var q Query
			if q, err = Parse(req, time.Date(2027, 1, 15, 0, 0, 0, 0, time.UTC)); err == nil && q.To.Before(q.From) {
				t.Fatalf("%+v ends before it begins", q)
			}
		}
		if err != nil && fault.From(err).Code == fault.Internal {
			t.Fatal(err)
		}
	})
}
