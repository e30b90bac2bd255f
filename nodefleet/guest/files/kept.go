package files

import (
	"errors"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"hutch.dev/hutch/internal/fault"
	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/nodefleet/guest/account"
	"hutch.dev/hutch/nodefleet/guest/call"
)

// watchers are the watches that outlast their calls.
type watchers struct {
	mu   sync.Mutex
	byID map[string]*keptWatch
}

// keptWatch is its watcher's audience.
type keptWatch struct {
	rights *account.User
	// polled is under the lock of its watchers.
	polled time.Time

	mu     sync.Mutex
	w      *watcher
	queued []guestproto.FileEvent
	size   int
	// lost is set from when the queue was full until it is taken.
	lost bool
	// failed is why there will be no more events.
	failed error
}

// start answers OpKeepWatch.
func (all *watchers) start(in *call.Call, user *account.User, name string) error {
	k := &keptWatch{rights: rights(in, user), polled: time.Now()}
	var err error
	if k.w, err = newWatcher(in, name, k); err != nil {
		return err
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	if len(all.byID) >= limits.Watchers && !all.dropIdlest() {
		k.w.events.Close()
		return fault.New(fault.LimitExceeded, "the sandbox already has %d watchers", limits.Watchers).
			Remedy("Stop one, or wait until one has not been polled for a minute.")
	}
	all.byID[in.Entry.Watcher] = k
	go k.follow()
	return nil
}

// dropIdlest makes room at the cost of a watcher whose program may have ended without stopping it.
func (all *watchers) dropIdlest() bool {
	idlest, since := "", time.Now().Add(-limits.WatcherIdle)
	for id, k := range all.byID {
		if k.polled.Before(since) {
			idlest, since = id, k.polled
		}
	}
	k := all.byID[idlest]
	if k != nil {
		delete(all.byID, idlest)
		go k.stop() // It may be in the middle of a large tree.
	}
	return k != nil
}

func (all *watchers) find(id string, remove bool) (*keptWatch, error) {
	all.mu.Lock()
	defer all.mu.Unlock()
	k := all.byID[id]
	if k == nil {
		return nil, fault.New(fault.FileNotFound, "the sandbox has no such watcher").
			Because("It was stopped, it was idle and gave way to another, or the sandbox has started again from its files.").Remedy("Watch the directory again.")
	} else if remove {
		delete(all.byID, id)
	}
	k.polled = time.Now()
	return k, nil
}

// take answers OpTakeEvents, with those of every change that was made before the call.
func (all *watchers) take(in *call.Call) error {
	k, err := all.find(in.Entry.Watcher, false)
	if err != nil {
		return err
	}
	k.catchUp()
	k.mu.Lock()
	defer k.mu.Unlock()
	if len(k.queued) == 0 {
		return k.failed
	}
	for _, event := range k.queued {
		in.Reply(guestproto.Reply{Event: &event})
	}
	k.queued, k.size, k.lost = nil, 0, false
	return nil
}

// end answers OpEndWatch.
func (all *watchers) end(in *call.Call) error {
	k, err := all.find(in.Entry.Watcher, true)
	if err == nil {
		k.stop()
	}
	return err
}

func (k *keptWatch) stop() {
	k.mu.Lock()
	k.w.gone = true // The descriptor's number is about to be another's.
	k.mu.Unlock()
	_ = k.w.events.Close()
}

// follow takes events as they come, so that a new directory is watched, and a file described, in time.
func (k *keptWatch) follow() {
	defer k.w.events.Close()
	if raw, err := k.w.events.SyscallConn(); err == nil {
		_ = raw.Read(func(uintptr) bool {
			for {
				if more, over := k.catchUp(); !more {
					return over
				}
			}
		})
	}
}

// catchUp handles what the kernel has queued. It stops at about as much as that can be, so that a flood holds up no call.
func (k *keptWatch) catchUp() (more, over bool) {
	const rounds = 64
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.w.gone {
		return false, true
	}
	err := k.rights.Do(func() (err error) {
		for round := 0; round < rounds && err == nil && !k.w.gone; round++ {
			var n int
			if n, err = unix.Read(k.w.fd, k.w.buf); err == nil {
				err = k.w.handleAll(k.w.buf[:n])
			}
		}
		return err
	})
	if err != nil && !errors.Is(err, unix.EAGAIN) {
		k.failed, k.w.gone = err, true
	}
	return err == nil && !k.w.gone, k.w.gone
}

// Reply queues an event. Of like ones in a row it keeps the last, as the kernel does.
func (k *keptWatch) Reply(reply guestproto.Reply) {
	event, last := *reply.Event, len(k.queued)-1
	if k.lost {
		return
	} else if last >= 0 && k.queued[last].Type == event.Type && k.queued[last].Path == event.Path {
		k.size, k.queued = k.size-footprint(k.queued[last]), k.queued[:last]
	}
	if k.size += footprint(event); k.size > limits.WatcherQueue {
		k.lost, k.queued, event = true, nil, guestproto.FileEvent{Type: "overflow"}
	}
	k.queued = append(k.queued, event)
}

// Flush has nothing to do.
func (*keptWatch) Flush() error { return nil }

func footprint(event guestproto.FileEvent) int {
	size := 64 + len(event.Path)
	if event.File != nil {
		size += event.File.Footprint()
	}
	return size
}
