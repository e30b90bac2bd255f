package acme

import (
	"log/slog"
	"maps"
	"slices"
	"strings"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// relay passes certmagic's warnings and errors to Hutch's log.
type relay struct {
	zapcore.LevelEnabler
	log *slog.Logger
}

func newLogger(log *slog.Logger) *zap.Logger { return zap.New(relay{zap.WarnLevel, log}) }

func (r relay) With(fields []zapcore.Field) zapcore.Core {
	values := zapcore.NewMapObjectEncoder()
	for _, field := range fields {
		field.AddTo(values)
	}
	for _, name := range slices.Sorted(maps.Keys(values.Fields)) {
		r.log = r.log.With(name, values.Fields[name])
	}
	return r
}

func (r relay) Check(entry zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	// Any stranger can ask for the answer to a challenge that isn't open.
	if !r.Enabled(entry.Level) || strings.HasPrefix(entry.Message, "tls-alpn challenge") {
		return checked
	}
	return checked.AddCore(entry, r)
}

func (r relay) Write(entry zapcore.Entry, fields []zapcore.Field) error {
	r.With(fields).(relay).log.Warn("ACME: " + entry.Message)
	return nil
}

func (relay) Sync() error { return nil }
