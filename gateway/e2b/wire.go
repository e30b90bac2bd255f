package e2b

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/go-chi/chi/v5"

	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/limits"
)

func invalid(format string, args ...any) *fault.Error {
	return fault.New(fault.InvalidArgument, format, args...)
}

// unsupported refuses an option by its name.
func unsupported(option string) *fault.Error {
	return invalid("Hutch doesn't support the option %s", option).Because("It is refused rather than ignored.").Remedy("Leave it out. docs/e2b.md lists what differs.")
}

// read decodes the request's body, which may be empty.
func (c *call) read(into any) error {
	data, err := io.ReadAll(http.MaxBytesReader(c.w, c.r.Body, limits.Request))
	if errors.As(err, new(*http.MaxBytesError)) {
		return fault.New(fault.LimitExceeded, "the request is over the limit of %d bytes", limits.Request)
	} else if err != nil {
		return invalid("the request can't be read: %.300v", err)
	}
	return decode(data, into)
}

// decode refuses a field that into lacks, so that no option of a later client is ignored.
func decode(data []byte, into any) error {
	decoder := json.NewDecoder(bytes.NewReader(bytes.TrimPrefix(data, []byte("\uFEFF"))))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(into)
	if errors.Is(err, io.EOF) || err == nil && !decoder.More() {
		return nil
	} else if err == nil {
		return invalid("the request has more than one JSON value")
	} else if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return invalid("%.100q has a %.100s where it takes a value of the type %s", wrong.Field, wrong.Value, wrong.Type.Kind())
	} else if name, ok := strings.CutPrefix(err.Error(), "json: unknown field "); ok {
		return unsupported(strings.ToValidUTF8(name[:min(len(name), limits.Name)], ""))
	}
	return invalid("the request can't be read: %.300v", err)
}

// query returns the request's parameters, and refuses any that is not known.
func (c *call) query(known ...string) (url.Values, error) {
	query, err := url.ParseQuery(c.r.URL.RawQuery)
	if err != nil {
		return nil, invalid("the query can't be read: %.300v", err).Remedy("Percent-encode its values.")
	}
	for name := range query {
		if !slices.Contains(known, name) {
			return nil, unsupported(strconv.Quote(name[:min(len(name), limits.Name)]))
		}
	}
	return query, nil
}

// number returns a parameter that is a whole number of the given bits, or zero if it is absent.
func number(query url.Values, name string, bits int) (int64, error) {
	n, err := strconv.ParseInt(query.Get(name), 10, bits)
	if !query.Has(name) {
		return 0, nil
	} else if err != nil || n < 0 {
		return 0, invalid("%s is %.30q, which is not a number that it can be", name, query.Get(name))
	}
	return n, nil
}

// param returns a part of the path. The router leaves it escaped if the path has an escaped slash.
func (c *call) param(name string) string {
	value := chi.URLParam(c.r, name)
	if plain, err := url.PathUnescape(value); err == nil && c.r.URL.RawPath != "" {
		return plain
	}
	return value
}

// reply answers with JSON, or with nothing if value is nil.
func (c *call) reply(status int, value any) error {
	if value == nil {
		c.w.WriteHeader(status)
		return nil
	}
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	c.w.Header().Set("Content-Type", "application/json")
	c.w.Header().Set("Content-Length", strconv.Itoa(len(data)))
	c.w.WriteHeader(status)
	_, _ = c.w.Write(data)
	return nil
}

// replyPage answers with a page of a list.
func replyPage[Item any](c *call, items []Item, nextToken string) error {
	if nextToken != "" {
		c.w.Header().Set("X-Next-Token", nextToken)
	}
	return c.reply(http.StatusOK, append([]Item{}, items...))
}

func valueOr[T any](value *T, otherwise T) T {
	if value == nil {
		return otherwise
	}
	return *value
}
