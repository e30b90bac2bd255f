package node

import (
	"context"
	"errors"
	"sync"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/nodefleet/box"
	"hutch.dev/hutch/nodefleet/egress"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

const sampleEvery = limits.SampleSeconds * time.Second

// meter is what a sandbox has used lately. Its agent is never asked, so an idle sandbox stays idle.
type meter struct {
	mu sync.Mutex
	// last is what the next sample's rates start from.
	last    reading
	samples []sample
}

// reading has a sandbox's counters, which start again with each box and each door.
type reading struct {
	at                           time.Time
	box                          box.Box
	door                         *egress.Door
	cpu                          time.Duration
	sent, received, memory, disk int64
}

// sample is small, as a node has many.
type sample struct {
	unixMilli                    int64
	seconds, cpu, sent, received float32
	memoryKiB, diskKiB           uint32
}

// since returns the sample that ends with r.
func (r reading) since(last reading) sample {
	if last.box != r.box {
		last.cpu = r.cpu // What a box used before it was this sandbox's is not known apart.
	}
	if last.door != r.door {
		last.sent, last.received = 0, 0
	}
	seconds := max(r.at.Sub(last.at), time.Millisecond).Seconds()
	return sample{
		unixMilli: r.at.UnixMilli(), seconds: float32(seconds), cpu: float32((r.cpu - last.cpu).Seconds() / seconds),
		sent: float32(float64(r.sent-last.sent) / seconds), received: float32(float64(r.received-last.received) / seconds),
		memoryKiB: uint32(r.memory / limits.KiB), diskKiB: uint32(r.disk / limits.KiB),
	}
}

func (m *meter) add(r reading) {
	if len(m.samples) == limits.Samples {
		m.samples = append(m.samples[:0], m.samples[1:]...)
	}
	m.samples, m.last = append(m.samples, r.since(m.last)), r
}

// read fails for a sandbox that is not running, and never waits for one that is changing.
func (s *sandbox) read() (r reading, ok bool) {
	if !s.mu.TryLock() {
		return r, false
	}
	var id string
	if s.slot != nil && s.claim.Held == "" {
		r.box, r.door, id = s.slot.box, s.slot.door, s.slot.id
	}
	s.mu.Unlock()
	if r.box == nil {
		return r, false
	}
	var cpuErr, memoryErr, diskErr error
	r.at = time.Now()
	r.cpu, cpuErr = r.box.CPUTime()
	r.memory, memoryErr = r.box.Memory()
	r.sent, r.received = r.door.Traffic()
	if b, transparent := r.box.(box.Transparent); transparent {
		r.disk, diskErr = b.DiskUsed()
	} else {
		r.disk, diskErr = s.node.disks.Taken(id)
	}
	return r, errors.Join(cpuErr, memoryErr, diskErr) == nil && r.box.Alive()
}

// takeSamples samples each sandbox that is due. A new one is at once.
func (n *Node) takeSamples() {
	for _, s := range n.all() {
		m := &s.meter
		m.mu.Lock()
		if s.shown.Load().Held != "" {
			m.last.at = time.Now() // A pause is a gap, and no part of an average.
		} else if len(m.samples) == 0 || time.Since(m.last.at) >= sampleEvery {
			if r, ok := s.read(); ok {
				m.begin(s.known)
				m.add(r)
			}
		}
		m.mu.Unlock()
	}
}

func (m *meter) begin(at time.Time) {
	if m.last.at.IsZero() {
		m.last.at = at
	}
}

func (s service) GetMetrics(_ context.Context, req *hutchv1.GetMetricsRequest) (*hutchv1.Metrics, error) {
	res, sandbox := &hutchv1.Metrics{}, s.find(req.SandboxId)
	if sandbox == nil {
		return res, nil
	}
	m := &sandbox.meter
	m.mu.Lock()
	defer m.mu.Unlock()
	oldest := time.Now().Add(-limits.Samples * sampleEvery).UnixMilli()
	for _, kept := range m.samples {
		if kept.unixMilli >= oldest {
			res.Samples = append(res.Samples, kept.message())
		}
	}
	if now, ok := sandbox.read(); ok {
		m.begin(sandbox.known)
		res.Samples = append(res.Samples, now.since(m.last).message())
		if len(m.samples) == 0 { // So that CPU time counts from here.
			m.add(now)
		}
	}
	return res, nil
}

func (s sample) message() *hutchv1.Sample {
	return &hutchv1.Sample{
		At: timestamppb.New(time.UnixMilli(s.unixMilli)), Seconds: float64(s.seconds), Cpu: float64(s.cpu),
		SentBytesPerSecond: float64(s.sent), ReceivedBytesPerSecond: float64(s.received),
		MemoryBytes: int64(s.memoryKiB) * limits.KiB, DiskBytes: int64(s.diskKiB) * limits.KiB,
	}
}
