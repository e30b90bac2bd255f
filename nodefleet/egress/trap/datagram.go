package trap

import (
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"sync"

	"golang.org/x/sys/unix"
)

const (
	ipHeader, udpHeader = 20, 8
	// MaxPayload is the most that a datagram can carry.
	MaxPayload = 65535 - ipHeader - udpHeader
	// fragment is what a packet carries on a link with the usual MTU.
	fragment = 1480

	icmpUnreachable, icmpNoPort, icmpProhibited = 3, 3, 13
)

// Path is a datagram's two ends: a port of the sandbox, and where that meant to go.
type Path struct {
	Port uint16
	To   netip.AddrPort
}

var buffers = sync.Pool{New: func() any { return new([MaxPayload]byte) }}

// Receive returns the sandbox's next datagram. It holds no buffer while it waits.
func (t *Trap) Receive() (path Path, payload []byte, err error) {
	raw, err := t.udp.SyscallConn()
	if err != nil {
		return path, nil, err
	}
	for found := false; !found && err == nil; {
		err = raw.Read(func(fd uintptr) bool {
			buf, control := buffers.Get().(*[MaxPayload]byte), make([]byte, 64)
			defer buffers.Put(buf)
			n, controlSize, _, from, err := unix.Recvmsg(int(fd), buf[:], control, 0)
			if err != nil {
				return !errors.Is(err, unix.EAGAIN)
			}
			if path, found = parsePath(from, control[:controlSize]); found {
				payload = slices.Clone(buf[:n])
			}
			return true
		})
	}
	return path, payload, err
}

// parsePath refuses a datagram that has a forged source, or was sent to the trap's own socket.
func parsePath(from unix.Sockaddr, control []byte) (Path, bool) {
	source, _ := from.(*unix.SockaddrInet4)
	messages, _ := unix.ParseSocketControlMessage(control)
	if source == nil || source.Addr != Guest.As4() || len(messages) != 1 {
		return Path{}, false
	}
	original, _ := unix.ParseOrigDstAddr(&messages[0])
	to, ok := original.(*unix.SockaddrInet4)
	if !ok || to.Port == 0 {
		return Path{}, false
	}
	return Path{uint16(source.Port), netip.AddrPortFrom(netip.AddrFrom4(to.Addr), uint16(to.Port))}, true
}

// Reply sends the sandbox a datagram that comes from path.To. As with any datagram, it may be lost.
func (t *Trap) Reply(path Path, payload []byte) {
	if len(payload) <= MaxPayload {
		t.send(path.To.Addr(), unix.IPPROTO_UDP, datagram(path.To.Port(), path.Port, payload))
	}
}

// Refuse tells the sandbox that nothing listens at path.To.
func (t *Trap) Refuse(path Path) {
	refused := packet(Guest, path.To.Addr(), unix.IPPROTO_UDP, 0, 0, datagram(path.Port, path.To.Port(), nil))
	message := append([]byte{icmpUnreachable, icmpNoPort, 0, 0, 0, 0, 0, 0}, refused...)
	binary.BigEndian.PutUint16(message[2:], checksum(message))
	t.send(path.To.Addr(), unix.IPPROTO_ICMP, message)
}

// send fragments, which the kernel doesn't do for a socket that writes its own headers.
func (t *Trap) send(from netip.Addr, protocol byte, data []byte) {
	id := 1 + rand.N[uint16](65535)
	for offset := 0; offset < len(data); offset += fragment {
		place := uint16(offset / 8)
		if offset+fragment < len(data) {
			place |= 1 << 13 // More follow.
		}
		_, _ = t.raw.WriteTo(packet(from, Guest, protocol, id, place, data[offset:min(offset+fragment, len(data))]), &net.IPAddr{IP: Guest.AsSlice()})
	}
}

// datagram has no checksum, which IPv4 allows.
func datagram(from, to uint16, payload []byte) []byte {
	header, _ := binary.Append(make([]byte, 0, udpHeader+len(payload)), binary.BigEndian, []uint16{from, to, uint16(udpHeader + len(payload)), 0})
	return append(header, payload...)
}

func packet(from, to netip.Addr, protocol byte, id, place uint16, data []byte) []byte {
	const version4, ttl = 0x4500, 64 << 8
	header, _ := binary.Append(make([]byte, 0, ipHeader+len(data)), binary.BigEndian, []uint16{version4, uint16(ipHeader + len(data)), id, place, ttl | uint16(protocol), 0})
	header = append(append(header, from.AsSlice()...), to.AsSlice()...)
	binary.BigEndian.PutUint16(header[10:], checksum(header))
	return append(header, data...)
}

// checksum is RFC 1071's, of an even number of bytes.
func checksum(data []byte) uint16 {
	var sum uint32
	for pair := range slices.Chunk(data, 2) {
		sum += uint32(binary.BigEndian.Uint16(pair))
		sum = sum&0xffff + sum>>16
	}
	return ^uint16(sum)
}
