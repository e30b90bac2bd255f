package egress

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/netrecord"
	"hutch.dev/hutch/nodefleet/egress/spool"
	"hutch.dev/hutch/nodefleet/egress/trap"
	nodev1 "hutch.dev/hutch/proto/hutch/node/v1"
)

// bundlePatience is how long a sandbox waits for its bundle after its node has restarted.
const bundlePatience = 3 * time.Second

// Door is one box's way out. It allows nothing until it has a bundle.
type Door struct {
	service *Service
	names   *names
	denials denials
	repeats repeats

	newConnections, queries *rate.Limiter
	// sending and receiving count bytes.
	sending, receiving   *rate.Limiter
	connections, lookups atomic.Int64
	// held counts the flows that wait for a person, and heldBytes their bodies.
	held, heldBytes atomic.Int64
	// sent and received are the bytes of all its flows.
	sent, received atomic.Int64
	// stirred is set by any traffic.
	stirred atomic.Bool
	// trapPort is where its trap last listened.
	trapPort atomic.Int32

	// detach ends all that the trap has started, and waits for it. Attach and Detach are never called at once.
	detach func()

	replacing sync.Mutex
	// version is the highest that it has had.
	version int64
	banned  bool

	mu        sync.Mutex
	sandboxID string
	bundle    *bundle
	suspended bool
	// first is closed once there has been a bundle.
	first     chan struct{}
	hadBundle func()
	flows     map[*flow]struct{}
	// crowding is what it has spooled since the spool became half full.
	crowding int
}

// NewDoor returns the door of the box whose directory is dir.
func (s *Service) NewDoor(dir string) *Door {
	bytes := rate.Limit(s.Mbit) * 1e6 / 8
	burst := max(int(bytes/10), bufferSize)
	d := &Door{
		service: s, names: &names{path: filepath.Join(dir, namesFile)}, first: make(chan struct{}), flows: map[*flow]struct{}{},
		newConnections: rate.NewLimiter(limits.ConnectionRate, limits.ConnectionBurst), queries: rate.NewLimiter(limits.DNSRate, limits.DNSBurst),
		sending: rate.NewLimiter(bytes, burst), receiving: rate.NewLimiter(bytes, burst),
	}
	d.hadBundle = sync.OnceFunc(func() { close(d.first) })
	s.mu.Lock()
	defer s.mu.Unlock()
	s.doors[d] = struct{}{}
	return d
}

// link is a door's work in one network namespace.
type link struct {
	*Door
	trap *trap.Trap
	ctx  context.Context
	work sync.WaitGroup
}

// Attach serves a network namespace, in place of any earlier one.
func (d *Door) Attach(namespace *os.File) error {
	d.Detach()
	t, err := trap.Set(namespace)
	if err != nil {
		return err
	}
	d.trapPort.Store(int32(t.TCP.Addr().(*net.TCPAddr).Port))
	ctx, cancel := context.WithCancel(context.Background())
	l := &link{Door: d, trap: t, ctx: ctx}
	l.work.Go(l.serveTCP)
	l.work.Go(l.serveUDP)
	d.detach = func() {
		cancel()
		t.Close()
		l.work.Wait()
	}
	return nil
}

// Holds reports whether a TCP port of 127.0.0.1 in the namespace is the door's own.
func (d *Door) Holds(port uint16) bool { return d.trapPort.Load() == int32(port) }

// Detach cuts every connection, and lets go of the namespace.
func (d *Door) Detach() {
	if d.detach != nil {
		d.detach()
		d.detach = nil
	}
}

// Close is Detach for good.
func (d *Door) Close() {
	d.Detach()
	d.service.mu.Lock()
	defer d.service.mu.Unlock()
	delete(d.service.doors, d)
}

// Claim names the sandbox that the door's records are about.
func (d *Door) Claim(sandboxID string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.sandboxID = sandboxID
}

// Set gives the door a bundle, unless it has a later one, and cuts what that doesn't allow.
// After one that can't be read, it allows nothing.
func (d *Door) Set(message *nodev1.Bundle) error {
	b, err := parseBundle(message)
	if err != nil {
		d.forget()
		return err
	}
	d.replace(b)
	return nil
}

// Suspend cuts every flow and allows no other, whatever the bundle says. Or it undoes that.
func (d *Door) Suspend(suspended bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.suspended = suspended; suspended {
		for f := range d.flows {
			f.stop(netrecord.Cut, isSuspended)
		}
	}
}

// Ban cuts every flow, and keeps the door from ever having a bundle again.
func (d *Door) Ban() {
	d.replacing.Lock()
	d.banned = true
	d.replacing.Unlock()
	d.forget()
}

func (d *Door) forget() { d.replace(nil) }

// replace judges every flow again: connections first, as to cut one is quick and ends its requests.
func (d *Door) replace(b *bundle) {
	d.replacing.Lock()
	defer d.replacing.Unlock()
	if b != nil && (d.banned || b.version < d.version) {
		return
	}
	d.mu.Lock()
	if b != nil {
		if d.version = b.version; d.bundle != nil {
			b.succeed(d.bundle)
		}
		d.hadBundle()
	}
	d.bundle = b
	var connections, requests []*flow
	for f := range d.flows {
		if f.record.Protocol == netrecord.HTTP {
			requests = append(requests, f)
		} else {
			connections = append(connections, f)
		}
	}
	d.mu.Unlock()
	for _, f := range append(connections, requests...) {
		f.review(b)
	}
}

// await returns the bundle to decide by, or nil if there is none or the node has no lease.
func (d *Door) await(ctx context.Context, patience time.Duration) *bundle {
	// It is read again, as a renewal may come with a ban.
	if d.heldBundle(ctx, patience) == nil || !d.service.AwaitLease(ctx, patience) {
		return nil
	}
	return d.heldBundle(ctx, 0)
}

// heldBundle returns the bundle, whether or not there is a lease.
func (d *Door) heldBundle(ctx context.Context, patience time.Duration) *bundle {
	select {
	case <-d.first:
	default:
		if !d.service.lease.lapsed.Load() {
			select {
			case <-d.first:
			case <-ctx.Done():
			case <-time.After(patience):
			}
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.bundle
}

// Version returns that of the bundle, or zero if the door needs one.
func (d *Door) Version() int64 {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.bundle == nil || d.bundle.partial || d.bundle.issuer.due() {
		return 0
	}
	return d.bundle.version
}

// Busy reports whether there has been traffic since it was last asked, a request waits for its answer, or a flow is held.
func (d *Door) Busy() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	busy := d.stirred.Swap(false)
	for f := range d.flows {
		busy = busy || f.record.Verdict == netrecord.Held || f.record.Protocol == netrecord.HTTP && f.record.EndedAt.IsZero()
	}
	return busy
}

// Traffic returns the bytes that have passed the door.
func (d *Door) Traffic() (sent, received int64) { return d.sent.Load(), d.received.Load() }

// Furnishings are what a bundle asks of the inside of its sandbox.
type Furnishings struct {
	// Env has a placeholder for each brokered secret, and the value of each delivered one.
	Env map[string]string
	// Trust is the CAs that the sandbox must trust, as PEM.
	Trust string
	// Delivers means that Env has a secret's value.
	Delivers bool
}

// Furnishings waits that long for the first bundle, and reports whether there is one.
func (d *Door) Furnishings(ctx context.Context, patience time.Duration) (Furnishings, bool) {
	b := d.heldBundle(ctx, patience)
	if b == nil {
		return Furnishings{}, false
	}
	f := Furnishings{Env: map[string]string{}, Trust: d.service.Network.ExtraCAs}
	if b.issuer != nil {
		f.Trust = b.issuer.rootPEM + f.Trust
	}
	for _, l := range b.loans {
		if l.injected {
			continue
		}
		if f.Env[l.name] = l.placeholder; l.delivered {
			f.Env[l.name], f.Delivers = l.value.Reveal(), true
		}
	}
	return f, true
}

// take reserves one of the sandbox's connections. The last quarter of the node's are for sandboxes that have few.
func (d *Door) take() bool {
	own, all, most := d.connections.Add(1), d.service.connections.Add(1), d.service.mostConnections
	if own > limits.Connections || all > most || own > 16 && all > most/4*3 {
		d.release()
		return false
	}
	return true
}

func (d *Door) release() {
	d.connections.Add(-1)
	d.service.connections.Add(-1)
}

// spool writes a record. The spool's second half is shared out, so that no sandbox can cost the others their network.
// The caller holds mu.
func (d *Door) spool(line []byte) error {
	if !d.service.Spool.HalfFull() {
		d.crowding = 0
	} else if d.crowding += len(line); d.crowding > spoolShare {
		return spool.ErrFull
	}
	return d.service.write(line)
}

func (d *Door) recordProgress() {
	d.mu.Lock()
	defer d.mu.Unlock()
	for f := range d.flows {
		if f.record.Revision > 0 && (f.record.BytesSent != f.sent.Load() || f.record.BytesReceived != f.received.Load()) {
			_ = f.write()
		}
	}
}
