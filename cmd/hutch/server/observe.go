package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"runtime"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"hutch.dev/hutch/internal/httpserve"
	"hutch.dev/hutch/internal/metrics"
	"hutch.dev/hutch/internal/observe"
	"hutch.dev/hutch/internal/outbound"
	"hutch.dev/hutch/internal/reqctx"
	"hutch.dev/hutch/internal/tracing"
)

const otlpHeadersVariable = "HUTCH_OTLP_HEADERS"

// What calls get at a shutdown by default. A node takes no new ones meanwhile, and no other node can, so it waits less.
const (
	replicaPatience = 25 * time.Second
	nodePatience    = 5 * time.Second
	devPatience     = 2 * time.Second
)

// observeFlags say what a process shows of itself, and how it stops.
type observeFlags struct {
	cmd      *cobra.Command
	address  string
	traces   tracing.Config
	shutdown httpserve.Shutdown
	observe.Requests
	health observe.Health
}

// addTo leaves sampling to replicas.
func (f *observeFlags) addTo(cmd *cobra.Command, patience time.Duration) {
	f.cmd = cmd
	flags := cmd.Flags()
	flags.StringVar(&f.address, "metrics-listen", "", "an address, such as 127.0.0.1:9464, at which to serve /metrics, /healthz and /readyz in plain HTTP to whoever asks")
	flags.StringVar(&f.traces.Endpoint, "otlp-endpoint", "", "send traces to this collector by OTLP/HTTP, with any headers in "+otlpHeadersVariable)
	if cmd.Name() != "node" {
		flags.Float64Var(&f.traces.Sample, "trace-sample", 1, "the share of requests to trace, from 0 to 1, whatever their callers ask for")
		flags.IntVar(&f.traces.Rate, "trace-rate", 20, "how many requests to trace in a second at most")
	}
	flags.Var(new(logFormat("text")), "log-format", "text or json")
	flags.BoolVar(&f.AccessLog, "access-log", false, "log a line for each request")
	flags.DurationVar(&f.shutdown.Delay, "shutdown-delay", 0, "after SIGTERM, how long to go on serving while unready, so that a balancer notices")
	flags.DurationVar(&f.shutdown.Timeout, "shutdown-timeout", patience, "how long the calls under way then get to finish")
}

func (f *observeFlags) check() (err error) {
	var problems []error
	if f.address != "" {
		problems = append(problems, checkAddress("metrics-listen", f.address))
	}
	if f.traces.Endpoint != "" {
		if f.traces.Endpoint, err = tracing.ParseEndpoint(f.traces.Endpoint); err != nil {
			problems = append(problems, fmt.Errorf("--otlp-endpoint: %w", err))
		}
		if f.traces.Headers, err = tracing.ParseHeaders(secretOf(otlpHeadersVariable)); err != nil {
			problems = append(problems, fmt.Errorf("--otlp-headers-file or %s: %w", otlpHeadersVariable, err))
		}
	}
	if !(f.traces.Sample >= 0 && f.traces.Sample <= 1) {
		problems = append(problems, fmt.Errorf("--trace-sample is %v, and must be from 0 to 1", f.traces.Sample))
	}
	if f.traces.Rate < 0 || f.traces.Rate > 10_000 {
		problems = append(problems, fmt.Errorf("--trace-rate is %d, and must be from 0 to 10000", f.traces.Rate))
	}
	if f.shutdown.Delay < 0 || f.shutdown.Delay > time.Hour {
		problems = append(problems, fmt.Errorf("--shutdown-delay is %v, and must be from 0s to 1h", f.shutdown.Delay))
	}
	if f.shutdown.Timeout < 0 || f.shutdown.Timeout > 24*time.Hour {
		problems = append(problems, fmt.Errorf("--shutdown-timeout is %v, and must be from 0s to 24h", f.shutdown.Timeout))
	}
	return errors.Join(problems...)
}

// start comes before whatever takes time, so that a process that is starting is found alive. Ctx ends when it is told to stop.
func (f *observeFlags) start(ctx context.Context, network *outbound.Network) (stop func(), err error) {
	var listener net.Listener
	if f.address != "" {
		if listener, err = new(net.ListenConfig).Listen(ctx, "tcp", f.address); err != nil {
			return nil, fmt.Errorf("--metrics-listen: %w", err)
		}
	}
	f.Log, f.health.Stopping = log, func() bool { return ctx.Err() != nil }
	if f.traces.Endpoint != "" {
		f.traces.Roots, f.traces.Version, f.traces.Log = network.Roots(), f.cmd.Root().Version, log
		f.Tracer = tracing.New(f.traces)
	}
	alive, die := context.WithCancel(context.Background())
	f.shutdown.Hurried = secondSignal(ctx, alive)
	served := make(chan struct{})
	go func() {
		defer close(served)
		if listener == nil {
			return
		} else if err := httpserve.Serve(alive, listener, f.health.Handler(f.measure), log); err != nil {
			log.Error("can't serve metrics", "error", err)
		}
	}()
	return func() {
		f.Tracer.Close()
		die()
		<-served
	}, nil
}

// secondSignal returns a context that ends at a signal after told has, or with alive.
func secondSignal(told, alive context.Context) context.Context {
	hurried, hurry := context.WithCancel(alive)
	go func() {
		defer hurry()
		select {
		case <-told.Done():
		case <-alive.Done():
			return
		}
		// A terminal and a wrapper such as sudo may each pass the first on.
		select {
		case <-time.After(time.Second / 4):
		case <-alive.Done():
		}
		again, stop := signal.NotifyContext(alive, syscall.SIGINT, syscall.SIGTERM)
		defer stop()
		<-again.Done()
	}()
	return hurried
}

// serving returns the context to serve under, which ends --shutdown-delay after ctx does.
func (f *observeFlags) serving(ctx context.Context) (context.Context, func()) {
	serving, release := f.shutdown.After(ctx)
	forget := context.AfterFunc(ctx, func() {
		if f.shutdown.Delay > 0 {
			log.Info("stopping: unready, and serving until the delay has passed", "delay", f.shutdown.Delay.String())
		}
	})
	return serving, func() {
		forget()
		release()
	}
}

func (f *observeFlags) measure(s metrics.Sheet) {
	s.Gauge("build_info", "1, with the command and its version.", 1, "command", f.cmd.Name(), "version", f.cmd.Root().Version, "go", runtime.Version())
}

// logFormat takes effect as it is set, so that it holds for the first line.
type logFormat string

func (f *logFormat) String() string { return string(*f) }
func (f *logFormat) Type() string   { return "string" }

func (f *logFormat) Set(text string) error {
	format := logFormat(strings.ToLower(strings.TrimSpace(text)))
	if format != "text" && format != "json" {
		return errors.New("it is text or json")
	} else if format != *f {
		*f, log = format, newLog(format)
		slog.SetDefault(log)
	}
	return nil
}

func newLog(format logFormat) *slog.Logger {
	options := &slog.HandlerOptions{Level: &logLevel}
	if format == "json" {
		return slog.New(reqctx.Logs(slog.NewJSONHandler(os.Stderr, options)))
	}
	return slog.New(reqctx.Logs(slog.NewTextHandler(os.Stderr, options)))
}
