package node

import (
	"context"
	"hash/maphash"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"hutch.dev/hutch/internal/limits"
	nodev1 "hutch.dev/hutch/proto/hutch/node/v1"
)

// news is how a node, which dials no replica, asks to be called.
type news struct {
	mu     sync.Mutex
	latest *nodev1.News
	// changed is closed when latest is replaced.
	changed chan struct{}
	leaving bool

	// These are lookForNews's.
	seed   maphash.Seed
	status uint64
}

func newNews() *news {
	start := maphash.Bytes(maphash.MakeSeed(), []byte{0})
	return &news{latest: &nodev1.News{Petitions: start, Rules: start, Spool: start, Status: start}, changed: make(chan struct{}), seed: maphash.MakeSeed()}
}

func (w *news) announce(change func(*nodev1.News)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	next := proto.CloneOf(w.latest)
	if change(next); !proto.Equal(next, w.latest) {
		close(w.changed)
		w.latest, w.changed = next, make(chan struct{})
	}
}

func (w *news) ofPetition() { w.announce(func(next *nodev1.News) { next.Petitions++ }) }
func (w *news) ofQuestion() { w.announce(func(next *nodev1.News) { next.Rules++ }) }

// lookForNews asks again for whatever is still wanted, so a replica that dies after hearing of something loses nothing.
func (n *Node) lookForNews() {
	type notable struct {
		id       string
		restarts int32
		idle     bool
		held     bool
	}
	w := n.news
	wantsRules := n.egress.LeaseDue() || n.questions.due()
	status := maphash.Comparable(w.seed, [4]any{n.shelf.Len(), len(n.pools.pooled()), shortOfMemory(), n.shortOfRoom()})
	for _, s := range n.all() {
		c := s.shown.Load()
		if door := s.door.Load(); door != nil && c.Held == "" && door.Version() == 0 {
			wantsRules = true
		}
		if is := (notable{c.SandboxID, c.Restarts, s.isIdle(), c.Held != ""}); is != (notable{id: c.SandboxID}) {
			status ^= maphash.Comparable(w.seed, is)
		}
	}
	w.announce(func(next *nodev1.News) {
		for counter, wanted := range map[*uint64]bool{
			&next.Petitions: n.egress.Petitions.Any(), &next.Rules: wantsRules, &next.Spool: n.egress.Spool.Pending(), &next.Status: status != w.status,
		} {
			if wanted {
				*counter++
			}
		}
	})
	w.status = status
}

// Leave keeps the replicas' waiting calls from holding up the server's shutdown.
func (n *Node) Leave() {
	n.news.announce(func(next *nodev1.News) { n.news.leaving, next.Status = true, next.Status+1 })
}

func (s service) AwaitNews(ctx context.Context, req *nodev1.AwaitNewsRequest) (*nodev1.News, error) {
	w, patience := s.news, limits.NewsSeconds*time.Second
	w.mu.Lock()
	latest, changed := w.latest, w.changed
	if w.leaving {
		patience = idleTick / 5
	}
	w.mu.Unlock()
	if !proto.Equal(latest, req.Seen) {
		return latest, nil
	}
	select {
	case <-changed:
	case <-time.After(patience):
	case <-ctx.Done():
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.latest, nil
}
