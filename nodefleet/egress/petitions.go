package egress

import (
	"context"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"hutch.dev/hutch/internal/limits"
	nodev1 "hutch.dev/hutch/proto/hutch/node/v1"
)

const (
	// listPatience is how long a replica's call waits for a petition, and handAgain how long a replica has to answer one.
	listPatience = time.Second / 4
	handAgain    = 3 * time.Second
	// listedBytes is where a list ends. The rest are for the next.
	listedBytes = limits.MiB
)

type answer = nodev1.AnswerPetitionRequest

// Petitions are the questions of held flows, which replicas fetch and answer.
type Petitions struct {
	// Filed, if set, is called for each new one.
	Filed func()

	mu   sync.Mutex
	open map[string]*petition
	// filed is closed when there is a new one.
	filed chan struct{}
}

type petition struct {
	message *nodev1.Petition
	// answers has room for one that is pending, and a final one.
	answers    chan *answer
	handed     time.Time
	approvalID string
}

// file returns where the answers come. The caller withdraws the petition.
func (ps *Petitions) file(message *nodev1.Petition) <-chan *answer {
	p := &petition{message: message, answers: make(chan *answer, 2)}
	if ps.Filed != nil {
		defer ps.Filed()
	}
	ps.mu.Lock()
	defer ps.mu.Unlock()
	ps.open[message.Id] = p
	close(ps.filed)
	ps.filed = make(chan struct{})
	return p.answers
}

func (ps *Petitions) withdraw(id string) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	delete(ps.open, id)
}

// Any reports whether one is open.
func (ps *Petitions) Any() bool {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	return len(ps.open) > 0
}

// List returns as soon as there is a petition that no replica is working on, and else shortly.
func (ps *Petitions) List(ctx context.Context) *nodev1.ListPetitionsResponse {
	ctx, cancel := context.WithTimeout(ctx, listPatience)
	defer cancel()
	for {
		res, filed := ps.hand()
		if len(res.Fresh) > 0 {
			return res
		}
		select {
		case <-filed:
		case <-ctx.Done():
			res.Waiting = ps.waiting()
			return res
		}
	}
}

func (ps *Petitions) hand() (res *nodev1.ListPetitionsResponse, filed <-chan struct{}) {
	res = &nodev1.ListPetitionsResponse{}
	ps.mu.Lock()
	size := 0
	for _, p := range ps.open {
		if p.approvalID == "" && time.Since(p.handed) > handAgain && size < listedBytes {
			p.handed, size, res.Fresh = time.Now(), size+proto.Size(p.message), append(res.Fresh, p.message)
		}
	}
	filed = ps.filed
	ps.mu.Unlock()
	if len(res.Fresh) > 0 {
		res.Waiting = ps.waiting()
	}
	return res, filed
}

func (ps *Petitions) waiting() map[string]string {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	waiting := map[string]string{}
	for id, p := range ps.open {
		if p.approvalID != "" {
			waiting[id] = p.approvalID
		}
	}
	return waiting
}

// Answer passes an answer on. The first final one stands.
func (ps *Petitions) Answer(a *answer) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	switch p := ps.open[a.Id]; {
	case p == nil:
	case a.Verdict != nodev1.AnswerPetitionRequest_VERDICT_PENDING:
		delete(ps.open, a.Id)
		p.answers <- a
	case p.approvalID == "" && a.ApprovalId != "":
		p.approvalID = a.ApprovalId
		p.answers <- a
	}
}
