package node

import (
	"context"
	"encoding/json"
	"net"
	"strings"
	"sync"
	"time"

	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/internal/limits"
	nodev1 "hutch.dev/hutch/proto/hutch/node/v1"
)

const (
	// questionsEach bounds one sandbox's.
	questionsEach = 4
	// askAgain is how long a replica has before another is given the question.
	askAgain = 10 * time.Second
)

// questions are what workloads have asked on their sockets. A node dials no replica, so they wait for one to call.
type questions struct {
	asked func()

	mu        sync.Mutex
	bySandbox map[string]map[*question]struct{}
}

type question struct {
	message *nodev1.Question
	handed  time.Time
	answer  chan guestproto.Answer
}

// serve takes one question. Whatever is in the sandbox may have sent it.
func (qs *questions) serve(ctx context.Context, sandboxID string, conn net.Conn) {
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	_ = conn.SetDeadline(time.Now().Add(askPatience))
	_, payload, err := guestproto.NewReader(conn, 16*limits.KiB).Next()
	var asked guestproto.Question
	if err != nil || json.Unmarshal(payload, &asked) != nil || sandboxID == "" {
		return
	}
	text := func(s string) string { return strings.ToValidUTF8(s[:min(len(s), 256)], "") }
	q := &question{
		message: &nodev1.Question{SandboxId: sandboxID, Id: text(asked.ID), Method: text(asked.Method), Target: text(asked.Target), Inherited: asked.Inherited},
		answer:  make(chan guestproto.Answer, 1),
	}
	if !qs.add(q) {
		return
	}
	defer qs.remove(q)
	qs.asked()
	_ = conn.SetDeadline(time.Now().Add(guestproto.QuestionPatience))
	gone := make(chan struct{})
	go func() {
		defer close(gone)
		_, _ = conn.Read(make([]byte, 1))
	}()
	select {
	case answer := <-q.answer:
		_, _ = conn.Write(guestproto.AppendJSON(nil, guestproto.KindReply, answer))
		conn.Close()
		<-gone
	case <-gone:
	}
}

func (qs *questions) add(q *question) bool {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	id := q.message.SandboxId
	if qs.bySandbox == nil {
		qs.bySandbox = map[string]map[*question]struct{}{}
	}
	if len(qs.bySandbox[id]) >= questionsEach {
		return false
	} else if qs.bySandbox[id] == nil {
		qs.bySandbox[id] = map[*question]struct{}{}
	}
	qs.bySandbox[id][q] = struct{}{}
	return true
}

func (qs *questions) remove(q *question) {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	id := q.message.SandboxId
	if delete(qs.bySandbox[id], q); len(qs.bySandbox[id]) == 0 {
		delete(qs.bySandbox, id)
	}
}

// due reports whether hand has any.
func (qs *questions) due() bool {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	for _, own := range qs.bySandbox {
		for q := range own {
			if time.Since(q.handed) > askAgain {
				return true
			}
		}
	}
	return false
}

// hand returns those that no replica is working on.
func (qs *questions) hand() (due []*nodev1.Question) {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	for _, own := range qs.bySandbox {
		for q := range own {
			if time.Since(q.handed) > askAgain {
				q.handed, due = time.Now(), append(due, q.message)
			}
		}
	}
	return due
}

func (s service) AnswerQuestion(_ context.Context, req *nodev1.AnswerQuestionRequest) (*nodev1.AnswerQuestionResponse, error) {
	s.questions.mu.Lock()
	defer s.questions.mu.Unlock()
	for q := range s.questions.bySandbox[req.Question.GetSandboxId()] {
		if q.message.Id == req.Question.Id && len(q.answer) == 0 && json.Valid(req.Body) {
			q.answer <- guestproto.Answer{Status: int(req.Status), Body: req.Body}
		}
	}
	return &nodev1.AnswerQuestionResponse{}, nil
}
