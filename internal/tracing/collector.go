package tracing

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	otlp "go.opentelemetry.io/proto/otlp/trace/v1"
	"golang.org/x/net/http/httpguts"
	"google.golang.org/protobuf/proto"

	"hutch.dev/hutch/internal/metrics"
)

const tracesPath = "/v1/traces"

// ParseEndpoint takes a collector's base URL, or that of its traces, and returns the latter. Its error doesn't quote the URL.
func ParseEndpoint(text string) (string, error) {
	u, err := url.Parse(strings.TrimSpace(text))
	if err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https" {
		return "", errors.New("it is not of the form http://HOST:4318 or https://HOST")
	} else if u.User != nil {
		return "", errors.New("it has a user or a password, which belong in a header")
	}
	u.Path = strings.TrimSuffix(strings.TrimRight(u.Path, "/"), tracesPath) + tracesPath
	return u.String(), nil
}

// ParseHeaders reads NAME=VALUE pairs, between commas or on lines, whose values may be percent-encoded. Its error quotes none.
func ParseHeaders(text string) (http.Header, error) {
	headers := http.Header{}
	for i, pair := range strings.FieldsFunc(strings.TrimPrefix(text, "\uFEFF"), func(r rune) bool { return r == ',' || r == '\n' || r == '\r' }) {
		if pair = strings.TrimSpace(pair); pair == "" {
			continue
		}
		name, value, found := strings.Cut(pair, "=")
		value, err := url.PathUnescape(strings.TrimSpace(value))
		if name = strings.TrimSpace(name); !found || err != nil || !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return nil, fmt.Errorf("header %d is not of the form NAME=VALUE", i+1)
		}
		headers.Add(name, value)
	}
	return headers, nil
}

var exported = metrics.Counter("trace_spans_total", "Spans that were offered to the collector.", "result")

// collector speaks OTLP/HTTP. OpenTelemetry's own exporter for that links gRPC.
type collector struct {
	Config
	transport *http.Transport
	// failing is the batcher's alone, which sends one batch at a time.
	failing bool
}

func newCollector(config Config) *collector {
	exported.WithLabelValues(metrics.OK)
	exported.WithLabelValues(metrics.Failed)
	return &collector{Config: config, transport: &http.Transport{
		TLSClientConfig: &tls.Config{RootCAs: config.Roots, MinVersion: tls.VersionTLS12}, IdleConnTimeout: 30 * time.Second,
	}}
}

func (*collector) Start(context.Context) error { return nil }

func (c *collector) Stop(context.Context) error {
	c.transport.CloseIdleConnections()
	return nil
}

// UploadTraces drops what the collector doesn't take, and logs when that begins and ends.
func (c *collector) UploadTraces(ctx context.Context, batch []*otlp.ResourceSpans) error {
	err, result := c.post(ctx, batch), metrics.OK
	if err != nil {
		result = metrics.Failed
	}
	for _, service := range batch {
		for _, scope := range service.ScopeSpans {
			exported.WithLabelValues(result).Add(float64(len(scope.Spans)))
		}
	}
	if err != nil && !c.failing {
		c.Log.Warn("can't send traces to the collector", "error", err)
	} else if err == nil && c.failing {
		c.Log.Info("can again send traces to the collector")
	}
	c.failing = err != nil
	return nil
}

func (c *collector) post(ctx context.Context, batch []*otlp.ResourceSpans) error {
	// On the wire, this is an ExportTraceServiceRequest.
	body, err := proto.Marshal(&otlp.TracesData{ResourceSpans: batch})
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, c.Endpoint, bytes.NewReader(body))
	if err != nil {
		return err
	} else if c.Headers != nil {
		req.Header = c.Headers.Clone()
	}
	req.Header.Set("Content-Type", "application/x-protobuf")
	res, err := c.transport.RoundTrip(req)
	if err != nil {
		return err
	}
	defer res.Body.Close()
	if _, _ = io.Copy(io.Discard, io.LimitReader(res.Body, 64<<10)); res.StatusCode/100 != 2 {
		return fmt.Errorf("it answered %d", res.StatusCode)
	}
	return nil
}
