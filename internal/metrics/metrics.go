// Package metrics has what a process tells Prometheus. No label's value may come from a tenant or a visitor, nor name a node.
package metrics

import (
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

const prefix = "hutch_"

// process has what is counted as it happens.
var process = prometheus.NewRegistry()

func init() {
	process.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
}

func register[C prometheus.Collector](c C) C {
	process.MustRegister(c)
	return c
}

// Counter makes one of the process's. Its series appear as they are first named.
func Counter(name, help string, labels ...string) *prometheus.CounterVec {
	return register(prometheus.NewCounterVec(prometheus.CounterOpts{Name: prefix + name, Help: help}, labels))
}

// Gauge is Counter for a value that is set.
func Gauge(name, help string, labels ...string) *prometheus.GaugeVec {
	return register(prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: prefix + name, Help: help}, labels))
}

// Seconds is Counter for durations, from a pooled create's to a large snapshot's.
func Seconds(name, help string, labels ...string) *prometheus.HistogramVec {
	buckets := []float64{.0025, .01, .025, .1, .25, 1, 2.5, 10, 60}
	return register(prometheus.NewHistogramVec(prometheus.HistogramOpts{Name: prefix + name, Help: help, Buckets: buckets}, labels))
}

// Sheet takes the figures that are read at a scrape.
type Sheet struct{ to chan<- prometheus.Metric }

// Gauge adds one. Labels are names and values in turn.
func (s Sheet) Gauge(name, help string, value float64, labels ...string) {
	s.add(prometheus.GaugeValue, name, help, value, labels)
}

// Counter adds one that only grows.
func (s Sheet) Counter(name, help string, value float64, labels ...string) {
	s.add(prometheus.CounterValue, name, help, value, labels)
}

// Flag adds a gauge that is 1 or 0.
func (s Sheet) Flag(name, help string, value bool, labels ...string) {
	if value {
		s.Gauge(name, help, 1, labels...)
	} else {
		s.Gauge(name, help, 0, labels...)
	}
}

// Certificate adds when one expires. For one that is missing, that is the zero time.
func (s Sheet) Certificate(which string, expiry time.Time, lifetime time.Duration) {
	s.Gauge("certificate_expiry_timestamp_seconds", "When a certificate expires, or 0 if it is missing. Of the nodes', the first.", float64(max(0, expiry.Unix())), "certificate", which)
	s.Gauge("certificate_lifetime_seconds", "How long it lasts in all.", lifetime.Seconds(), "certificate", which)
}

func (s Sheet) add(kind prometheus.ValueType, name, help string, value float64, pairs []string) {
	labels := prometheus.Labels{}
	for i := 0; i+1 < len(pairs); i += 2 {
		labels[pairs[i]] = pairs[i+1]
	}
	desc := prometheus.NewDesc(prefix+name, help, nil, labels)
	metric, err := prometheus.NewConstMetric(desc, kind, value)
	if err != nil {
		metric = prometheus.NewInvalidMetric(desc, err)
	}
	s.to <- metric
}

type reader func(Sheet)

func (reader) Describe(chan<- *prometheus.Desc)      {}
func (r reader) Collect(to chan<- prometheus.Metric) { r(Sheet{to}) }

// scrapesAtOnce has room for several Prometheus servers.
const scrapesAtOnce = 8

// Handler serves the process's metrics, and what read adds.
func Handler(read func(Sheet)) http.Handler {
	own := prometheus.NewRegistry()
	own.MustRegister(reader(read))
	return promhttp.HandlerFor(prometheus.Gatherers{process, own}, promhttp.HandlerOpts{MaxRequestsInFlight: scrapesAtOnce})
}
