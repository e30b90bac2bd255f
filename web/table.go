package web

import (
	"cmp"
	"context"
	"html"
	"io"
	"regexp"

	"github.com/a-h/templ"
)

// Text and attributes are escaped, so these can only be tags.
var rowOrCell = regexp.MustCompile(`<tr\b|<td\b`)

// dataTable is a table of the rows inside it. Each cell is given its column's name, which it shows on a phone.
// A column named "" holds buttons.
func dataTable(columns ...string) templ.Component {
	return templ.ComponentFunc(func(ctx context.Context, w io.Writer) error {
		rows, err := renderChildren(ctx)
		return cmp.Or(err, tableElement(columns, labelCells(rows, columns)).Render(ctx, w))
	})
}

// tableRows is for rows that a script adds to a dataTable.
func tableRows(columns []string) templ.Component {
	return templ.ComponentFunc(func(ctx context.Context, w io.Writer) error {
		rows, err := renderChildren(ctx)
		return cmp.Or(err, labelCells(rows, columns).Render(ctx, w))
	})
}

func labelCells(rows string, columns []string) templ.Component {
	column := 0
	return templ.Raw(rowOrCell.ReplaceAllStringFunc(rows, func(tag string) string {
		if tag == "<tr" {
			column = 0
		} else if column++; column <= len(columns) {
			return tag + ` data-label="` + html.EscapeString(columns[column-1]) + `"`
		}
		return tag
	}))
}
