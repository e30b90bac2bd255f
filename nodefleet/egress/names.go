package egress

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"hutch.dev/hutch/internal/limits"
	"hutch.dev/hutch/internal/netpolicy"
)

const (
	// namesFile has a slot for each stand-in address: a big-endian count of all names so far, and the name.
	namesFile = "names.v1"
	countSize = 8
	slotSize  = countSize + 256
	// firstStandIn is 198.18.0.1. The range is set aside for benchmarks, so nothing real has it.
	firstStandIn = 198<<24 | 18<<16 | 1
)

// names is a sandbox's table of stand-in addresses. It is journalled, as the sandbox remembers them across a restart of its node.
type names struct {
	path string

	mu     sync.Mutex
	slots  []string
	byName map[string]int // Nil until the journal is read.
	count  uint64
}

func (n *names) load() error {
	if n.byName != nil {
		return nil
	}
	journal, err := os.ReadFile(n.path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	n.byName = map[string]int{}
	for slot := range slices.Chunk(journal[:len(journal)/slotSize*slotSize], slotSize) {
		name := string(bytes.TrimRight(slot[countSize:], "\x00"))
		n.byName[name], n.slots, n.count = len(n.slots), append(n.slots, name), max(n.count, binary.BigEndian.Uint64(slot))
	}
	return nil
}

// address returns the stand-in for a name, which is new if need be.
func (n *names) address(name string) (netip.Addr, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if err := n.load(); err != nil {
		return netip.Addr{}, err
	}
	place, known := n.byName[name]
	if !known {
		place = min(int(n.count%limits.Names), len(n.slots))
		if err := n.journal(place, name); err != nil {
			return netip.Addr{}, err
		}
		if place == len(n.slots) {
			n.slots = append(n.slots, "")
		}
		delete(n.byName, n.slots[place])
		n.byName[name], n.slots[place] = place, name
		n.count++
	}
	return netip.AddrFrom4([4]byte(binary.BigEndian.AppendUint32(nil, firstStandIn+uint32(place)))), nil
}

func (n *names) journal(place int, name string) error {
	file, err := os.OpenFile(n.path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	slot := make([]byte, slotSize)
	binary.BigEndian.PutUint64(slot, n.count+1)
	copy(slot[countSize:], name)
	_, err = file.WriteAt(slot, int64(place)*slotSize)
	return errors.Join(err, file.Close())
}

// target returns where a sandbox that sends to an address means to go.
func (n *names) target(to netip.AddrPort, udp bool) netpolicy.Target {
	n.mu.Lock()
	defer n.mu.Unlock()
	address := to.Addr().Unmap()
	if place := binary.BigEndian.Uint32(address.AsSlice()) - firstStandIn; n.load() == nil && place < uint32(len(n.slots)) && n.slots[place] != "" {
		return netpolicy.Target{Name: n.slots[place], Port: to.Port(), UDP: udp}
	}
	return netpolicy.Target{Addr: address, Port: to.Port(), UDP: udp}
}

// CopyNames copies the table of stand-in addresses, if there is one, from one directory to another.
func CopyNames(from, to string) error {
	journal, err := os.ReadFile(filepath.Join(from, namesFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(to, namesFile), journal, 0o600)
}
