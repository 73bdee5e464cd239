package cluster

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

const loopbackIndex = 1

// setUpNetwork gives the empty namespace its addresses. It speaks netlink so
// that a control plane needs no package installed.
func (p *plan) setUpNetwork() error {
	err := netlink(unix.RTM_SETLINK, unix.IfInfomsg{Index: loopbackIndex, Flags: unix.IFF_UP, Change: unix.IFF_UP})
	if err != nil {
		return fmt.Errorf("bring up lo: %w", err)
	}
	// On the loopback device, every address of a prefix is local.
	if err := errors.Join(addAddress(loopbackIndex, localRange), addAddress(loopbackIndex, hollowRange)); err != nil {
		return err
	}
	if p.Level < Node {
		return addAddress(loopbackIndex, podRange)
	}

	// Without a fixed MAC, a bridge takes a new one as pods come and go.
	if err := netlink(unix.RTM_NEWLINK, unix.IfInfomsg{Flags: unix.IFF_UP, Change: unix.IFF_UP},
		attribute(unix.IFLA_IFNAME, []byte(bridgeName+"\x00")),
		attribute(unix.IFLA_ADDRESS, []byte{2, 0, 0, 0, 0, 1}),
		attribute(unix.IFLA_LINKINFO, attribute(unix.IFLA_INFO_KIND, []byte("bridge"))),
	); err != nil {
		return fmt.Errorf("create bridge: %w", err)
	}
	bridge, err := net.InterfaceByName(bridgeName)
	if err != nil {
		return err
	}
	index := uint32(bridge.Index)
	if err := addAddress(index, podRange); err != nil {
		return err
	}
	// Service addresses need some route before iptables can rewrite them. The
	// bridge has no uplink, so this one leads nowhere else.
	route := unix.RtMsg{
		Family: unix.AF_INET, Table: unix.RT_TABLE_MAIN, Protocol: unix.RTPROT_BOOT, Scope: unix.RT_SCOPE_LINK,
		Type: unix.RTN_UNICAST,
	}
	err = netlink(unix.RTM_NEWROUTE, route, attribute(unix.RTA_OIF, binary.NativeEndian.AppendUint32(nil, index)))
	if err != nil {
		return fmt.Errorf("add default route: %w", err)
	}
	return os.WriteFile("/proc/sys/net/ipv4/ip_forward", []byte("1"), 0)
}

// addAddress gives a device the first address of prefix.
func addAddress(device uint32, prefix netip.Prefix) error {
	message := unix.IfAddrmsg{Family: unix.AF_INET, Prefixlen: uint8(prefix.Bits()), Index: device}
	if err := netlink(unix.RTM_NEWADDR, message, attribute(unix.IFA_LOCAL, prefix.Addr().Next().AsSlice())); err != nil {
		return fmt.Errorf("add %s: %w", prefix, err)
	}
	return nil
}

// netlink sends one rtnetlink request and returns the kernel's verdict.
func netlink[M unix.IfInfomsg | unix.IfAddrmsg | unix.RtMsg](kind uint16, message M, attributes ...[]byte) (err error) {
	payload, err := binary.Append(nil, binary.NativeEndian, message)
	if err != nil {
		return err
	}
	for _, encoded := range attributes {
		payload = append(payload, encoded...)
	}
	request, err := binary.Append(nil, binary.NativeEndian, unix.NlMsghdr{
		Len:   uint32(unix.SizeofNlMsghdr + len(payload)),
		Type:  kind,
		Flags: unix.NLM_F_REQUEST | unix.NLM_F_ACK | unix.NLM_F_CREATE,
	})
	if err != nil {
		return err
	}

	socket, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.NETLINK_ROUTE)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, unix.Close(socket)) }()
	if _, err := unix.Write(socket, append(request, payload...)); err != nil {
		return err
	}
	reply := make([]byte, os.Getpagesize())
	if _, err := unix.Read(socket, reply); err != nil {
		return err
	}
	if code := int32(binary.NativeEndian.Uint32(reply[unix.SizeofNlMsghdr:])); code != 0 {
		return syscall.Errno(-code)
	}
	return nil
}

func attribute(kind uint16, value []byte) []byte {
	encoded := binary.NativeEndian.AppendUint16(nil, uint16(unix.SizeofRtAttr+len(value)))
	encoded = binary.NativeEndian.AppendUint16(encoded, kind)
	encoded = append(encoded, value...)
	padding := -len(encoded) & (unix.RTA_ALIGNTO - 1)
	return append(encoded, make([]byte, padding)...)
}
