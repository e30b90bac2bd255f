package tunnel

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"hutch.dev/hutch/internal/duplex"
	"hutch.dev/hutch/internal/fault"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// What the node's end does, by port.
const echoes, refuses, hangs, readsNothing, resets, saysAndCloses = 1, 2, 3, 4, 5, 6

// pair returns a trunk, the wire under it, and a channel that has each port whose caller has gone.
func pair(t *testing.T) (*Trunk, net.Conn, chan uint16) {
	near, far := net.Pipe()
	gone, served := make(chan uint16, 100), make(chan struct{})
	go func() {
		defer close(served)
		Serve(context.Background(), far, func(ctx context.Context, c *Conn, port uint16) {
			if port != refuses && port != hangs {
				c.Accept()
			}
			switch port {
			case echoes:
				_, _ = io.Copy(c, c)
			case refuses:
				c.Refuse(fault.New(fault.PortClosed, "nothing listens"))
			case resets:
				_, _ = io.WriteString(c, "half")
				c.Reset()
			case saysAndCloses:
				_, _ = io.WriteString(c, "whole")
			default:
				<-ctx.Done()
				gone <- port
			}
		})
	}()
	trunk := Dial(near)
	t.Cleanup(func() {
		trunk.Close()
		<-served
	})
	return trunk, near, gone
}

func connect(t *testing.T, trunk *Trunk, port uint16) *Conn {
	t.Helper()
	c, err := trunk.Open(t.Context(), port)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestConnectionsKeepTheirBytesBesideOneThatIsStuck(t *testing.T) {
	trunk, _, gone := pair(t)
	stuck, written := connect(t, trunk, readsNothing), make(chan int)
	if _, err := stuck.Write(make([]byte, Window)); err != nil {
		t.Fatal(err)
	}
	go func() {
		n, _ := stuck.Write([]byte("beyond its window"))
		written <- n
	}()
	var all sync.WaitGroup
	for seed := range byte(20) {
		c, source := connect(t, trunk, echoes), rand.NewChaCha8([32]byte{seed})
		random := rand.New(source)
		sent := make([]byte, random.IntN(4*Window))
		_, _ = source.Read(sent)
		all.Go(func() {
			for rest := sent; len(rest) > 0; {
				n, _ := c.Write(rest[:min(len(rest), 1+random.IntN(1<<random.IntN(18)))])
				rest = rest[n:]
			}
			_ = c.CloseWrite()
		})
		all.Go(func() {
			if got, err := io.ReadAll(c); err != nil || !bytes.Equal(got, sent) {
				t.Errorf("seed %d: got %d bytes of %d, and %v", seed, len(got), len(sent), err)
			}
		})
	}
	all.Wait()
	stuck.Reset()
	if n, port := <-written, <-gone; n != 0 || port != readsNothing {
		t.Errorf("%d bytes went past the window, and port %d was given up", n, port)
	}
}

func TestEachEndIsToldApart(t *testing.T) {
	trunk, wire, gone := pair(t)
	if _, err := trunk.Open(t.Context(), refuses); !fault.Is(err, fault.PortClosed) {
		t.Errorf("a refusal: %v", err)
	}
	if got, err := io.ReadAll(connect(t, trunk, resets)); string(got) != "half" || !errors.Is(err, ErrBroken) {
		t.Errorf("a reset: %q, %v", got, err)
	}
	c := connect(t, trunk, saysAndCloses)
	c.AwaitClose()
	if _, err := c.Write([]byte("late")); !errors.Is(err, ErrBroken) {
		t.Errorf("a write after the other end's close: %v", err)
	} else if got, err := io.ReadAll(c); string(got) != "whole" || err != nil {
		t.Errorf("a close: %q, %v", got, err)
	}

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := trunk.Open(ctx, hangs); !errors.Is(err, context.Canceled) || <-gone != hangs {
		t.Errorf("an open that is given up: %v", err)
	}

	c = connect(t, trunk, readsNothing)
	wire.Close()
	if _, err := c.Read(make([]byte, 1)); !errors.Is(err, ErrBroken) || <-gone != readsNothing {
		t.Errorf("a trunk's end: %v", err)
	} else if _, err := trunk.Open(t.Context(), echoes); !errors.Is(err, ErrBroken) {
		t.Errorf("an open after it: %v", err)
	}
}

func TestSendingPastAWindowEndsTheTrunk(t *testing.T) {
	trunk, _, _ := pair(t)
	c := connect(t, trunk, readsNothing)
	trunk.mu.Lock()
	c.room += duplex.Piece
	trunk.mu.Unlock()
	if _, err := c.Write(make([]byte, Window)); err != nil {
		t.Fatal(err)
	}
	connect(t, trunk, echoes) // So far it holds.
	_, _ = c.Write([]byte("x"))
	<-trunk.Ended()
}
