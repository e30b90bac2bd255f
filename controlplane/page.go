package controlplane

import (
	"cmp"
	"strconv"
	"strings"
	"time"

	"hutch.dev/hutch/internal/ids"
	"hutch.dev/hutch/internal/limits"
)

// page is a place in a list that runs from the newest to the oldest. It stays right while rows come and go.
type page struct {
	size       int32
	beforeTime time.Time
	beforeID   string
}

const pageTokenVersion = "1"

var endOfTime = time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)

func badPageToken() error {
	return invalid("page_token is not one that a list returned").Remedy("Pass next_page_token as it came, or start again without one.")
}

func parsePage(size int32, token string) (page, error) {
	p := page{size: cmp.Or(size, limits.DefaultPageSize), beforeTime: endOfTime}
	if token != "" {
		fields := append(strings.SplitN(token, "-", 3), "", "")
		micros, err := strconv.ParseUint(fields[1], 36, 56)
		if err != nil || fields[0] != pageTokenVersion || !ids.Valid(fields[2]) {
			return p, badPageToken()
		}
		p.beforeTime, p.beforeID = time.UnixMicro(int64(micros)), fields[2]
	}
	return p, checkRange("page_size", p.size, 1, limits.MaxPageSize)
}

// cutPage takes up to size+1 rows, and returns one page with the token of the next.
func cutPage[Row any](p page, rows []Row, place func(Row) (time.Time, string)) ([]Row, string) {
	if len(rows) <= int(p.size) {
		return rows, ""
	}
	at, id := place(rows[p.size-1])
	return rows[:p.size], pageTokenVersion + "-" + strconv.FormatInt(at.UnixMicro(), 36) + "-" + id
}
