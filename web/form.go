package web

import (
	"cmp"
	"context"
	"io"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/a-h/templ"

	"hutch.dev/hutch/internal/fault"
)

// Form is a form that posts.
type Form struct {
	Action, ID, Class string
	// Label names it for a screen reader.
	Label string
	// Key tells apart the forms of a page that have the same action.
	Key string
	// Confirm is asked first. With ConfirmName, that has to be typed too.
	Confirm, ConfirmName string
}

// Field is a labelled input. After an error it has what was sent instead of Value, unless it is secret.
type Field struct {
	Label, Name, Value, Hint, Placeholder, Autocomplete string
	// Type is an input's, such as "email" or "checkbox". Options make it a select instead, and Rows a textarea.
	Type    string
	Options []Option
	Rows    int
	// Chosen are the ticked options of the types "checkboxes" and "radios". The Disabled ones can't be ticked.
	Chosen, Disabled []string
	// Errors are how errors name the field, if not by its name or its label. One that ends in * is a prefix.
	Errors []string
	// Secret is implied by the type "password".
	Required, Secret, Checked, Autofocus, Mono, Wide bool
	Attrs                                            templ.Attributes
}

// Option is one of a field's choices. Label is its value unless given.
type Option struct{ Value, Label, Hint string }

func optionsOf(values ...string) (options []Option) {
	for _, value := range values {
		options = append(options, Option{Value: value})
	}
	return options
}

// Action is a button that posts by itself.
type Action struct {
	Label, URL string
	// Fields are names and values in turn.
	Fields []string
	// Confirm is asked first. With ConfirmName, that has to be typed too.
	Confirm, ConfirmName string
	// Class is the button's, and "quiet" unless given.
	Class string
	// About tells a screen reader which row's button this is.
	About string
}

type otherFormKey struct{}

// postForm is a form whose fields take input and errors only if it is the one that was sent.
func postForm(form Form) templ.Component {
	return templ.ComponentFunc(func(ctx context.Context, w io.Writer) error {
		d := drawingOf(ctx)
		action, err := url.Parse(form.Action)
		other := err != nil || action.Path != d.PostedTo || d.Posted.Get("form") != form.Key
		return formElement(form).Render(context.WithValue(ctx, otherFormKey{}, other), w)
	})
}

// drawnField is a field with what the request has made of it.
type drawnField struct {
	Field
	id  string
	err *fault.Error
}

func formField(f Field) templ.Component {
	return templ.ComponentFunc(func(ctx context.Context, w io.Writer) error {
		d := drawingOf(ctx)
		drawn := drawnField{Field: f, id: "field-" + f.Name}
		if d.fieldIDs[f.Name]++; d.fieldIDs[f.Name] > 1 {
			drawn.id += "-" + strconv.Itoa(d.fieldIDs[f.Name])
		}
		if other, _ := ctx.Value(otherFormKey{}).(bool); !other && d.Error != nil {
			if d.Posted != nil {
				drawn.keep(d.Posted[f.Name])
			}
			if !d.errorShown && f.isNamed(d.Error.Field) {
				drawn.err, d.errorShown = d.Error, true
			}
		}
		if f.Secret || f.Type == "password" {
			drawn.Value = ""
		}
		return fieldElement(drawn).Render(ctx, w)
	})
}

func (f *drawnField) keep(sent []string) {
	switch {
	case f.Type == "checkbox":
		f.Checked = slices.Contains(sent, cmp.Or(f.Value, "on"))
	case f.Type == "checkboxes" || f.Type == "radios":
		f.Chosen = sent
	case len(sent) > 0:
		f.Value = sent[0]
	}
}

func (f Field) isNamed(name string) bool {
	return name != "" && slices.ContainsFunc(append([]string{f.Name, f.Label}, f.Errors...), func(own string) bool {
		prefix, open := strings.CutSuffix(own, "*")
		return open && strings.HasPrefix(name, prefix) || strings.EqualFold(own, name) || strings.EqualFold("the "+own, name)
	})
}

func (f drawnField) attributes() templ.Attributes {
	attrs := templ.Attributes{
		"id": f.id, "name": f.Name, "required": f.Required,
		"autofocus": f.err != nil || f.Autofocus,
	}
	for name, value := range map[string]string{"placeholder": f.Placeholder, "autocomplete": f.Autocomplete, "aria-describedby": f.describedBy()} {
		if value != "" {
			attrs[name] = value
		}
	}
	if f.err != nil {
		attrs["aria-invalid"] = "true"
	}
	if f.Mono || f.Secret {
		attrs["spellcheck"], attrs["autocapitalize"] = "false", "off"
	}
	for name, value := range f.Attrs {
		attrs[name] = value
	}
	return attrs
}

func (f drawnField) describedBy() string {
	var ids []string
	if f.err != nil {
		ids = append(ids, f.id+"-error")
	}
	if f.Hint != "" {
		ids = append(ids, f.id+"-hint")
	}
	return strings.Join(ids, " ")
}

func confirmAttributes(question, name string) templ.Attributes {
	attrs := templ.Attributes{}
	if question != "" {
		attrs["data-confirm"] = visible(question)
	}
	if name != "" {
		attrs["data-confirm-name"] = name
	}
	return attrs
}
