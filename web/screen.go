package web

import (
	"context"
	"io"
	"strings"

	"github.com/a-h/templ"
)

// Head is what a page has above its content, beside its title.
type Head struct {
	// Lead says in a sentence what the page is for.
	Lead string
	// Crumbs are the pages above this one.
	Crumbs []Link
	// Badge follows the title, and Actions stand at the other end of its line.
	Badge, Actions templ.Component
	// Assets are the page's own scripts and stylesheets, by their names in static.
	Assets []string
	// Mono sets a title that is an id in a fixed width. Narrow is for a page that is one form.
	Mono, Narrow bool
}

// Link is a crumb or a tab.
type Link struct {
	Label, URL string
	Current    bool
}

// drawing is what a page's components share.
type drawing struct {
	Frame
	// errorShown means that a field has shown the frame's error.
	errorShown bool
	fieldIDs   map[string]int
}

type (
	drawingKey struct{}
	finishKey  struct{}
)

// WithFinish has a whole page call finish on its frame, for what only the shell shows.
func WithFinish(ctx context.Context, finish func(*Frame)) context.Context {
	return context.WithValue(ctx, finishKey{}, finish)
}

func drawingOf(ctx context.Context) *drawing {
	if d, ok := ctx.Value(drawingKey{}).(*drawing); ok {
		return d
	}
	return &drawing{fieldIDs: map[string]int{}}
}

func renderChildren(ctx context.Context) (string, error) {
	var out strings.Builder
	children := templ.GetChildren(ctx)
	err := children.Render(templ.ClearChildren(ctx), &out)
	return out.String(), err
}

// screen is a whole page. Its content is drawn first, to learn whether a field has taken the error.
func screen(f Frame, h Head) templ.Component {
	return templ.ComponentFunc(func(ctx context.Context, w io.Writer) error {
		if finish, ok := ctx.Value(finishKey{}).(func(*Frame)); ok {
			finish(&f)
		}
		d := &drawing{Frame: f, fieldIDs: map[string]int{}}
		ctx = context.WithValue(ctx, drawingKey{}, d)
		content, err := renderChildren(ctx)
		if err != nil {
			return err
		}
		if d.errorShown {
			f.Error = nil
		}
		return document(f, h, templ.Raw(content)).Render(ctx, w)
	})
}

// layout is a screen with nothing but its title above the content.
func layout(f Frame) templ.Component { return screen(f, Head{}) }
