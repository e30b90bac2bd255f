package vm

import (
	"encoding/binary"
	"errors"

	"golang.org/x/sys/unix"

	"hutch.dev/hutch/internal/guestproto"
	"hutch.dev/hutch/nodefleet/guest/setup"
)

// setNetwork speaks rtnetlink(7) itself: an image need not have `ip`, and the libraries link Go's net package.
func setNetwork(network guestproto.Network) error {
	socket, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.NETLINK_ROUTE)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	var s setup.Steps
	var index uint32
	for _, name := range []string{"lo", "eth0"} {
		s.Do(name, func() error {
			interfaceRequest, _ := unix.NewIfreq(name)
			if err := unix.IoctlIfreq(socket, unix.SIOCGIFINDEX, interfaceRequest); err != nil {
				return err
			}
			index = interfaceRequest.Uint32()
			return request(socket, unix.RTM_SETLINK, unix.IfInfomsg{Index: int32(index), Flags: unix.IFF_UP, Change: unix.IFF_UP})
		})
	}
	s.Do("address", func() error {
		return request(socket, unix.RTM_NEWADDR, unix.IfAddrmsg{Family: unix.AF_INET, Prefixlen: network.Prefix, Index: index},
			attribute(unix.IFA_LOCAL, network.Address), attribute(unix.IFA_ADDRESS, network.Address))
	})
	s.Do("route", func() error {
		return request(socket, unix.RTM_NEWROUTE,
			unix.RtMsg{Family: unix.AF_INET, Table: unix.RT_TABLE_MAIN, Protocol: unix.RTPROT_STATIC, Type: unix.RTN_UNICAST},
			attribute(unix.RTA_GATEWAY, network.Gateway))
	})
	return s.Err
}

type addressAttribute struct {
	unix.RtAttr
	Address [4]byte
}

func attribute(kind uint16, address [4]byte) addressAttribute {
	return addressAttribute{unix.RtAttr{Len: unix.SizeofRtAttr + 4, Type: kind}, address}
}

// request sends one message made of parts, and returns the kernel's verdict.
func request(socket int, kind uint16, parts ...any) (err error) {
	header := unix.NlMsghdr{Type: kind, Flags: unix.NLM_F_REQUEST | unix.NLM_F_ACK | unix.NLM_F_CREATE}
	var message []byte
	for _, part := range append([]any{header}, parts...) {
		if message, err = binary.Append(message, binary.NativeEndian, part); err != nil {
			return err
		}
	}
	binary.NativeEndian.PutUint32(message, uint32(len(message)))
	if _, err := unix.Write(socket, message); err != nil {
		return err
	}
	answer := make([]byte, 1024)
	n, err := socketReader(socket).Read(answer)
	if err != nil || n < unix.SizeofNlMsghdr+4 {
		return errors.Join(errors.New("no acknowledgement"), err)
	}
	if code := int32(binary.NativeEndian.Uint32(answer[unix.SizeofNlMsghdr:])); code != 0 {
		return unix.Errno(-code)
	}
	return nil
}
