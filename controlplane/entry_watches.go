package controlplane

import (
	"context"

	"hutch.dev/hutch/controlplane/db"
	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/internal/ids"
	"hutch.dev/hutch/internal/limits"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

// EntryEvent is "ready", "create", "write", "chmod", "remove", "rename" or "overflow", at a path relative to the watched directory.
type EntryEvent = guestproto.FileEvent

// EntryWatch asks for the changes in a directory.
type EntryWatch struct {
	*hutchv1.WatchFilesRequest
	// Described events have their file, and OnNetwork allows a network filesystem.
	Described, OnNetwork bool
}

func (w EntryWatch) call() guestCall {
	c := entryCall(guestproto.OpWatch, FilesRead, w)
	c.request.Recursive, c.request.Entry.Described, c.request.Entry.OnNetwork = w.Recursive, w.Described, w.OnNetwork
	if w.Described {
		c.alsoDoes("files.stat", w.Path)
	}
	return c
}

// WatchEntries passes changes to send until ctx ends, or the watched directory is gone.
func (p *Plane) WatchEntries(ctx context.Context, who Actor, watch EntryWatch, send func(*EntryEvent) error) error {
	c := watch.call()
	c.Reply = func(reply *guestproto.Reply) error {
		if reply.Event == nil {
			return nil
		}
		return send(reply.Event)
	}
	return p.callGuest(ctx, who, c)
}

// StartWatcher has the sandbox's agent keep a watch's events. The id that it returns is needed to take them, and is in no record.
func (p *Plane) StartWatcher(ctx context.Context, who Actor, watch EntryWatch) (string, error) {
	c, id := watch.call(), ids.New()
	c.request.Entry.Op, c.request.Entry.Watcher = guestproto.OpKeepWatch, id
	if err := p.callGuest(ctx, who, c); err != nil {
		return "", err
	}
	return id, nil
}

// TakeEvents returns those since the last call.
func (p *Plane) TakeEvents(ctx context.Context, who Actor, sandboxID, watcher string) ([]EntryEvent, error) {
	var events []EntryEvent
	size := 0
	err := p.callWatcher(ctx, who, sandboxID, watcher, guestproto.OpTakeEvents, func(reply *guestproto.Reply) error {
		e := reply.Event
		if e == nil {
			return nil
		} else if size += 32 + len(e.Type) + len(e.Path); e.File != nil {
			size += e.File.Footprint()
		}
		// Bytes that are not UTF-8 have tripled on their way.
		if size > 3*limits.WatcherQueue {
			return errBadAnswer()
		}
		events = append(events, *e)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return events, nil
}

// StopWatcher ends a watcher.
func (p *Plane) StopWatcher(ctx context.Context, who Actor, sandboxID, watcher string) error {
	return p.callWatcher(ctx, who, sandboxID, watcher, guestproto.OpEndWatch, nil)
}

// callWatcher goes on with a watch that was judged and recorded when it began, as a stream does. Waking the sandbox is an action of its own.
func (p *Plane) callWatcher(ctx context.Context, who Actor, sandboxID, watcher string, op guestproto.Op, take func(*guestproto.Reply) error) error {
	var row db.Sandbox
	a := action{name: "files.watch", needs: FilesRead, sandbox: sandboxID, invalid: checkRequired("watcher", watcher, limits.Name)}
	a.act = func(ctx context.Context, _ details) error {
		if err := p.checkEntry(ctx, who, row); err != nil {
			return err
		}
		req := &guestproto.Request{Op: guestproto.OpEntry, Entry: &guestproto.EntryCall{Op: op, Watcher: watcher}}
		return p.callAwake(ctx, who, a.name, &row, req, nil, guestproto.Handlers{Reply: take})
	}
	return p.perform(ctx, who, p.repeatable(AsRefresh(ctx), onSandbox(a, &row, getSandbox(who, sandboxID))))
}
