package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"path/filepath"
	"strings"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/driftmend/driftmend/tests/internal/cluster"
)

const (
	// The contexts lie evenly between these two round trips: the same region, and another continent.
	nearest, farthest = 10 * time.Millisecond, 200 * time.Millisecond
	// contextWorkloads is the size of each cluster. One API server stands in for them all, on the same cores.
	contextWorkloads = 100
)

// measureContexts compares a check of many contexts with one of the slowest alone.
func (b *bench) measureContexts(ctx context.Context) error {
	f := &fleet{bench: b}
	if err := f.grow(ctx, contextWorkloads); err != nil {
		return err
	}
	if err := f.heal(ctx); err != nil {
		return err
	}
	// Past the first size, only the findings should add to the memory.
	for _, count := range []int{40, 160} {
		kubeconfig, slowest, err := b.distantContexts(ctx, count)
		if err != nil {
			return err
		}
		check := func(flags ...string) contender {
			return b.today().timed(configHeader+noLimits, append([]string{"check", "--kubeconfig", kubeconfig}, flags...)...)
		}
		if err := b.race(ctx, fmt.Sprintf("A check of %d contexts", count), b.rounds,
			ready("the slowest alone", check("--context", slowest)),
			ready(driftmend, check("--all-contexts")),
			ready("driftmend, as JSON", check("--all-contexts", "-o", "json")),
		); err != nil {
			return err
		}
	}
	return nil
}

// distantContexts writes a kubeconfig in which each context has an address, a client
// certificate and a round trip of its own, and so shares no connection with another.
func (b *bench) distantContexts(ctx context.Context, count int) (path, slowest string, err error) {
	kubeconfig := clientcmdapi.NewConfig()
	server := strings.TrimPrefix(b.Config.Host, "https://")
	serverName, _, err := net.SplitHostPort(server)
	if err != nil {
		return "", "", err
	}
	for i := range count {
		// The slowest comes last, which is the worst place for it.
		slowest = fmt.Sprintf("cluster-%03d", i)
		address, err := relay(ctx, server, nearest+(farthest-nearest)*time.Duration(i)/time.Duration(count-1))
		if err != nil {
			return "", "", err
		}
		user := b.ConfigFor(cluster.Superuser(slowest))
		kubeconfig.Clusters[slowest] = &clientcmdapi.Cluster{
			Server: "https://" + address, TLSServerName: serverName, CertificateAuthorityData: user.CAData,
		}
		kubeconfig.AuthInfos[slowest] = &clientcmdapi.AuthInfo{
			ClientCertificateData: user.CertData, ClientKeyData: user.KeyData,
		}
		kubeconfig.Contexts[slowest] = &clientcmdapi.Context{Cluster: slowest, AuthInfo: slowest}
	}
	dir, err := b.TempDir()
	if err != nil {
		return "", "", err
	}
	path = filepath.Join(dir, "kubeconfig")
	return path, slowest, clientcmd.WriteToFile(*kubeconfig, path)
}

// relay passes TCP connections on to server, as a link with this round trip would. It lasts as long as the process.
func relay(ctx context.Context, server string, roundTrip time.Duration) (address string, err error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				log.Fatalf("relay: %v", err)
			}
			upstream, err := net.Dial("tcp", server)
			if err != nil {
				log.Fatalf("relay: %v", err)
			}
			go delay(upstream, client, roundTrip/2)
			go delay(client, upstream, roundTrip/2)
		}
	}()
	return listener.Addr().String(), nil
}

// delay copies each piece so much later than it came, with no limit on bandwidth. Errors only mean that a side has
// hung up.
func delay(to io.WriteCloser, from io.Reader, by time.Duration) {
	type piece struct {
		data []byte
		due  time.Time
	}
	pieces := make(chan piece, 1024)
	go func() {
		for p := range pieces {
			time.Sleep(time.Until(p.due))
			_, _ = to.Write(p.data)
		}
		_ = to.Close()
	}()
	defer close(pieces)
	for buffer := make([]byte, 32<<10); ; {
		n, err := from.Read(buffer)
		pieces <- piece{bytes.Clone(buffer[:n]), time.Now().Add(by)}
		if err != nil {
			return
		}
	}
}
