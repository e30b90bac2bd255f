package e2b

import (
	"hutch.dev/hutch/controlplane"
	"hutch.dev/hutch/internal/fault"
	hutchv1 "hutch.dev/hutch/proto/hutch/v1"
)

type watchRequest struct {
	Path                                        string
	Recursive, IncludeEntry, AllowNetworkMounts bool
}

func (c *call) watch(asked *watchRequest) controlplane.EntryWatch {
	return controlplane.EntryWatch{
		WatchFilesRequest: &hutchv1.WatchFilesRequest{SandboxId: c.sandbox, Path: asked.Path, User: c.user(), Recursive: asked.Recursive},
		Described:         asked.IncludeEntry, OnNetwork: asked.AllowNetworkMounts,
	}
}

type fileEvent struct {
	Name  string     `json:"name"`
	Type  string     `json:"type,omitempty"`
	Entry *entryInfo `json:"entry,omitempty"`
}

var eventTypes = map[string]string{
	"create": "EVENT_TYPE_CREATE", "write": "EVENT_TYPE_WRITE", "remove": "EVENT_TYPE_REMOVE", "rename": "EVENT_TYPE_RENAME", "chmod": "EVENT_TYPE_CHMOD",
}

// eventOf makes an error of a loss, for which the clients have no event.
func eventOf(e *controlplane.EntryEvent) (fileEvent, error) {
	if e.Type == "overflow" {
		return fileEvent{}, fault.New(fault.LimitExceeded, "the watch has lost events").
			Because("More came than the sandbox keeps until they are taken.").Remedy("List the directory to catch up. Take events more often, or watch a smaller tree.")
	}
	return fileEvent{e.Path, eventTypes[e.Type], entryOf(e.File)}, nil
}

func watchDir(s *stream, asked *watchRequest) error {
	defer s.keepAlive(map[string]empty{"keepalive": {}})()
	watch := s.watch(asked)
	return s.withinTimeout("the watch", func() error {
		return s.plane.WatchEntries(s.step(watch.WatchFilesRequest), s.who, watch, func(e *controlplane.EntryEvent) error {
			if e.Type == "ready" {
				return s.send(map[string]empty{"start": {}})
			}
			event, err := eventOf(e)
			if err != nil {
				return err
			}
			return s.send(map[string]fileEvent{"filesystem": event})
		})
	})
}

type watcherRef struct {
	WatcherID string `json:"watcherId"`
}

func createWatcher(c *call, asked *watchRequest) (watcherRef, error) {
	watch := c.watch(asked)
	id, err := c.plane.StartWatcher(c.step(watch.WatchFilesRequest), c.who, watch)
	return watcherRef{id}, err
}

func getWatcherEvents(c *call, asked *watcherRef) (map[string][]fileEvent, error) {
	taken, err := c.plane.TakeEvents(c.ctx, c.who, c.sandbox, asked.WatcherID)
	events := make([]fileEvent, len(taken))
	for i := 0; i < len(taken) && err == nil; i++ {
		events[i], err = eventOf(&taken[i])
	}
	return map[string][]fileEvent{"events": events}, err
}

func removeWatcher(c *call, asked *watcherRef) (empty, error) {
	return empty{}, c.plane.StopWatcher(c.ctx, c.who, c.sandbox, asked.WatcherID)
}
