package reqctx

import (
	"context"
	"log/slog"
)

// Logs adds the request's id, and its trace's, to each line that is logged with a request's context.
func Logs(next slog.Handler) slog.Handler { return logs{next} }

type logs struct{ slog.Handler }

func (l logs) Handle(ctx context.Context, line slog.Record) error {
	line = line.Clone()
	if id := ID(ctx); id != "" {
		line.AddAttrs(slog.String("request", id))
	}
	if r := Of(ctx); r != nil && r.Trace().Valid() {
		line.AddAttrs(slog.String("trace", r.Trace().TraceID()))
	}
	return l.Handler.Handle(ctx, line)
}

func (l logs) WithAttrs(attrs []slog.Attr) slog.Handler { return logs{l.Handler.WithAttrs(attrs)} }
func (l logs) WithGroup(name string) slog.Handler       { return logs{l.Handler.WithGroup(name)} }
