package cli

import (
	"errors"
	"os"
	"strconv"
	"strings"
	"time"
)

// Pairs is a repeatable NAME=value flag. Unlike pflag's own, it leaves commas and quotes in a value alone.
type Pairs map[string]string

// String implements pflag.Value.
func (p Pairs) String() string { return "" }

// Type implements pflag.Value.
func (p Pairs) Type() string { return "NAME=value" }

// Set implements pflag.Value.
func (p Pairs) Set(text string) error {
	name, value, ok := strings.Cut(text, "=")
	if !ok {
		return errors.New("write it as NAME=value")
	}
	p[name] = value
	return nil
}

// variables are pairs where a name alone takes its value from this process, which keeps that out of argv.
type variables struct{ Pairs }

func (v variables) Set(text string) error {
	if value, ok := os.LookupEnv(text); ok {
		text += "=" + value
	}
	return v.Pairs.Set(text)
}

// duration is a flag that takes seconds, as the API does, or units, as in 5m.
type duration struct{ *time.Duration }

func (duration) String() string { return "" }
func (duration) Type() string   { return "duration" }

func (d duration) Set(text string) (err error) {
	if _, notNumber := strconv.ParseFloat(text, 64); notNumber == nil {
		text += "s"
	}
	if *d.Duration, err = time.ParseDuration(text); err != nil || *d.Duration <= 0 {
		return errors.New("write a time above zero, as 90, 90s, 5m or 2h")
	}
	return nil
}

// positive is a flag for a size, of which the SDK would take zero to mean the default.
type positive struct{ value *int32 }

func (positive) String() string { return "" }
func (positive) Type() string   { return "int" }

func (p positive) Set(text string) error {
	n, err := strconv.ParseInt(text, 10, 32)
	if err != nil || n <= 0 {
		return errors.New("write a whole number above zero")
	}
	*p.value = int32(n)
	return nil
}
