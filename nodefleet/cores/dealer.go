package cores

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"hutch.dev/hutch/nodefleet/box"
)

// ErrNoneFree means that every core is needed by the orgs that are there.
var ErrNoneFree = errors.New("no core is free")

// Dealer gives each org as many cores as its largest sandbox needs, and shares the rest among those whose sandboxes could
// use more. All of an org's sandboxes run on all of its cores. A core is taken from one before it is given to another, so
// the cpusets never overlap, and they are all the record that there is.
type Dealer struct {
	cores []Core
	// threads are those of the core that has fewest.
	threads int
	// stock is read without mu, which is held while cpusets are written.
	stock atomic.Pointer[Stock]

	mu sync.Mutex
	// owners are by core, and nil for one that is free.
	owners []*tenant
	orgs   map[string]*tenant
}

type tenant struct {
	name  string
	seats map[*Seat]struct{}
}

// Seat is one sandbox's share in its org's cores.
type Seat struct {
	dealer *Dealer
	of     *tenant
	vcpu   int
	// sets are its boxes', of which it has two while one replaces the other.
	sets []box.Cpuset
}

// Stock says what is left.
type Stock struct {
	// Free counts the cores that no org needs.
	All, Free, Threads int
	// Held is how many each org needs.
	Held map[string]int
}

// NewDealer returns one with all its cores free.
func NewDealer(cores []Core) *Dealer {
	d := &Dealer{cores: cores, owners: make([]*tenant, len(cores)), orgs: map[string]*tenant{}}
	d.threads = len(slices.MinFunc(cores, func(a, b Core) int { return len(a) - len(b) }))
	d.count()
	return d
}

// Stock returns what is left.
func (d *Dealer) Stock() Stock { return *d.stock.Load() }

// demand returns the cores that an org can't do without, and those that it could use.
func (d *Dealer) demand(t *tenant) (least, most int) {
	for seat := range t.seats {
		least, most = max(least, seat.vcpu), most+seat.vcpu
	}
	return (least + d.threads - 1) / d.threads, (most + d.threads - 1) / d.threads
}

func (d *Dealer) count() (free int) {
	stock := Stock{All: len(d.cores), Free: len(d.cores), Threads: d.threads, Held: map[string]int{}}
	for name, t := range d.orgs {
		stock.Held[name], _ = d.demand(t)
		stock.Free -= stock.Held[name]
	}
	d.stock.Store(&stock)
	return stock.Free
}

func (d *Dealer) seat(org string, vcpu int32) *Seat {
	if d.orgs[org] == nil {
		d.orgs[org] = &tenant{name: org, seats: map[*Seat]struct{}{}}
	}
	seat := &Seat{dealer: d, of: d.orgs[org], vcpu: max(1, int(vcpu))}
	seat.of.seats[seat] = struct{}{}
	return seat
}

// Take returns a seat for a new sandbox, once its org has the cores for it.
func (d *Dealer) Take(org string, vcpu int32) (*Seat, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	seat := d.seat(org, vcpu)
	if err := d.deal(); err != nil {
		d.unseat(seat)
		return nil, err
	}
	return seat, nil
}

// Leave is for a sandbox of which nothing runs any more. It takes nil too.
func (s *Seat) Leave() {
	if s == nil {
		return
	}
	d := s.dealer
	d.mu.Lock()
	defer d.mu.Unlock()
	d.unseat(s)
	_ = d.deal() // Then the others only have less than they could.
}

func (d *Dealer) unseat(s *Seat) {
	if delete(s.of.seats, s); len(s.of.seats) == 0 && d.orgs[s.of.name] == s.of {
		delete(d.orgs, s.of.name)
		for _, core := range d.owned(s.of) {
			d.owners[core] = nil
		}
	}
	d.count()
}

// Confine keeps a box to its org's cores from now on, until its cpuset is removed.
func (s *Seat) Confine(set box.Cpuset) error {
	d := s.dealer
	d.mu.Lock()
	defer d.mu.Unlock()
	s.sets = slices.DeleteFunc(s.sets, func(old box.Cpuset) bool {
		_, err := old.Pinned()
		return errors.Is(err, fs.ErrNotExist)
	})
	s.sets = append(s.sets, set)
	return set.Pin(d.cpus(d.owned(s.of)))
}

// Unseated is Confine for a box that runs nothing of any org's.
func (d *Dealer) Unseated(set box.Cpuset) error {
	return set.Pin(slices.Sorted(slices.Values(slices.Concat(d.cores...))))
}

func (d *Dealer) owned(t *tenant) (cores []int) {
	for core, owner := range d.owners {
		if owner == t {
			cores = append(cores, core)
		}
	}
	return cores
}

func (d *Dealer) cpus(cores []int) (cpus []int) {
	for _, core := range cores {
		cpus = append(cpus, d.cores[core]...)
	}
	slices.Sort(cpus)
	return cpus
}

func (d *Dealer) pin(t *tenant, cores []int) error {
	cpus := d.cpus(cores)
	for seat := range t.seats {
		for _, set := range seat.sets {
			if err := set.Pin(cpus); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
	}
	return nil
}

// shares returns how many cores each org is due: what it needs, and then one more to whichever has fewest.
func (d *Dealer) shares(orgs []*tenant, spare int) []int {
	due, most := make([]int, len(orgs)), make([]int, len(orgs))
	for i, t := range orgs {
		due[i], most[i] = d.demand(t)
	}
	for ; spare > 0; spare-- {
		next := -1
		for i := range orgs {
			if due[i] < most[i] && (next < 0 || due[i] < due[next]) {
				next = i
			}
		}
		if next < 0 {
			break
		}
		due[next]++
	}
	return due
}

// deal brings each org up to its share. One that has more keeps that until another is due it.
func (d *Dealer) deal() error {
	spare := d.count()
	if spare < 0 {
		return ErrNoneFree
	}
	orgs := slices.SortedFunc(maps.Values(d.orgs), func(a, b *tenant) int { return cmp.Compare(a.name, b.name) })
	due, short := d.shares(orgs, spare), -len(d.owned(nil))
	for i, t := range orgs {
		short += max(0, due[i]-len(d.owned(t)))
	}
	for i, t := range orgs {
		has := d.owned(t)
		keeps := max(due[i], len(has)-max(0, short))
		if keeps >= len(has) {
			continue
		} else if err := d.pin(t, has[:keeps]); err != nil {
			return fmt.Errorf("take a core back: %w", err)
		}
		for _, core := range has[keeps:] {
			d.owners[core] = nil
			short--
		}
	}
	for i, t := range orgs {
		if lacks := due[i] - len(d.owned(t)); lacks > 0 {
			for _, core := range d.owned(nil)[:lacks] {
				d.owners[core] = t
			}
			if err := d.pin(t, d.owned(t)); err != nil {
				return fmt.Errorf("give a core: %w", err)
			}
		}
	}
	return nil
}

// Adopt returns the seat of a sandbox that an earlier process left. Set is nil if it doesn't run. Settle must follow them all.
func (d *Dealer) Adopt(org string, vcpu int32, set box.Cpuset) (*Seat, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	seat := d.seat(org, vcpu)
	if set == nil {
		return seat, nil
	}
	seat.sets = append(seat.sets, set)
	cpus, err := set.Pinned()
	for core, threads := range d.cores {
		if d.owners[core] == nil && slices.ContainsFunc(threads, func(cpu int) bool { return slices.Contains(cpus, cpu) }) {
			d.owners[core] = seat.of
		}
	}
	return seat, err
}

// Settle leaves each org where it was, unless the host's cores have changed.
func (d *Dealer) Settle() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if spare := d.count(); spare < 0 {
		return fmt.Errorf("the sandboxes that are here need %d cores, and there are %d", len(d.cores)-spare, len(d.cores))
	} else if err := d.deal(); err != nil {
		return err
	}
	for _, t := range d.orgs {
		if err := d.pin(t, d.owned(t)); err != nil {
			return err
		}
	}
	return nil
}
