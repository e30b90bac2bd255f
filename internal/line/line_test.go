package line

import (
	"bytes"
	"io"
	"math/rand/v2"
	"os"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func pair(t *testing.T) (a, b *os.File) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		t.Fatal(err)
	}
	return os.NewFile(uintptr(fds[0]), "a"), os.NewFile(uintptr(fds[1]), "b")
}

func TestNoByteIsLostOrRepeated(t *testing.T) {
	a, b := pair(t)
	node, agent := New(a, nil), New(b, nil)
	defer node.Close()
	defer agent.Close()
	sent := make([]byte, 16<<20)
	_, _ = rand.NewChaCha8([32]byte{1}).Read(sent)
	var ends sync.WaitGroup
	for _, end := range []*Line{node, agent} {
		ends.Go(func() {
			if _, err := end.Write(sent); err != nil {
				t.Error(err)
			}
		})
		ends.Go(func() {
			got := make([]byte, len(sent))
			for piece := got; len(piece) > 0; piece = piece[64<<10:] {
				if _, err := io.ReadFull(end, piece[:64<<10]); err != nil {
					t.Error(err)
					return
				}
				time.Sleep(100 * time.Microsecond) // So that the buffers are full.
			}
			if !bytes.Equal(got, sent) {
				t.Error("other bytes arrived")
			}
		})
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 40 {
		time.Sleep(time.Duration(random.IntN(1000)) * time.Microsecond)
		deadline, total := time.Now().Add(time.Minute), node.Hold()
		var drain sync.WaitGroup
		drain.Go(func() { node.Drain(ToEnd, deadline) })
		agent.Hold()
		agent.Drain(total, deadline)
		drain.Wait()
		a, b = pair(t)
		node.Join(a)
		agent.Join(b)
	}
	ends.Wait()
}

func TestAnEndThatNeverStopsSendingIsCutOff(t *testing.T) {
	for size, kept := range map[int]bool{maxUnread - 1: true, 2 * maxUnread: false} {
		a, b := pair(t)
		l := New(a, nil)
		l.Hold()
		go func() {
			_, _ = b.Write(make([]byte, size))
			b.Close()
		}()
		l.Drain(ToEnd, time.Now().Add(time.Minute))
		if _, err := l.Read(make([]byte, 1)); (err == nil) != kept {
			t.Errorf("after %d bytes: %v", size, err)
		}
	}
}
