package main

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/driftmend/driftmend/tests/fixture/backend"
	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/pki"
)

// residentPause is the time between two passes of a resident driftmend.
const residentPause = 2 * time.Second

// bundle is a webhook whose caBundle is broken in each round, to time its repair.
type bundle struct {
	*bench
	webhook *admissionv1.ValidatingWebhookConfiguration
	// right is what a repair must write.
	right   []byte
	backend *http.Server
	// handshakes receives when a pass looks at the backend, if anyone is waiting for that.
	handshakes chan struct{}
}

func (b *bench) newBundle(ctx context.Context) (*bundle, error) {
	address := b.NewAddress()
	webhook, leaf, err := b.addWebhook(ctx, "policy", address)
	if err != nil {
		return nil, err
	}
	listener, err := listenAsBackend(address)
	if err != nil {
		return nil, err
	}
	u := &bundle{bench: b, webhook: webhook, right: leaf.Root().PEM(), handshakes: make(chan struct{})}
	u.backend = &http.Server{
		Handler: backend.Handler(), ReadHeaderTimeout: time.Minute, ErrorLog: log.New(io.Discard, "", 0),
	}
	certificate := leaf.TLS()
	config := &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		select {
		case u.handshakes <- struct{}{}:
		default:
		}
		return &certificate, nil
	}}
	go func() {
		if err := u.backend.Serve(tls.NewListener(listener, config)); !errors.Is(err, http.ErrServerClosed) {
			log.Printf("the webhook's backend: %v", err)
		}
	}()
	return u, nil
}

func listenAsBackend(address netip.Addr) (net.Listener, error) {
	return net.Listen("tcp", netip.AddrPortFrom(address, backend.Port).String())
}

// addWebhook creates a webhook with the right bundle, and a Service and a Secret of the same name.
func (b *bench) addWebhook(
	ctx context.Context, name string, endpoints ...netip.Addr,
) (*admissionv1.ValidatingWebhookConfiguration, *pki.Cert, error) {
	service := objects.ServiceRef{Namespace: namespace, Name: name}
	leaf := pki.NewCA(name + "-ca").Issue(service.DNSNames())
	webhook := objects.ValidatingWebhook(service, leaf.Root().PEM())
	webhook.Name = name
	var addresses []string
	for _, endpoint := range endpoints {
		addresses = append(addresses, endpoint.String())
	}
	definition, slice := objects.ManualService(name, addresses...)
	return webhook, leaf, b.create(ctx, objects.Secret(name, objects.TLSData(leaf)), definition, slice, webhook)
}

// config lists the bundle after other webhooks from addWebhook.
func (u *bundle) config(before ...string) string {
	var entries []string
	for _, name := range append(before, u.webhook.Name) {
		entry := fmt.Sprintf("{target: validatingwebhookconfiguration/%s, secret: %s/%[1]s}", name, namespace)
		entries = append(entries, entry)
	}
	return "caBundles: [" + strings.Join(entries, ", ") + "]"
}

func (u *bundle) set(ctx context.Context, value []byte) error {
	return u.client().Update(ctx, u.webhook, func() { u.webhook.Webhooks[0].ClientConfig.CABundle = value })
}

// breakAndAwaitRepair breaks the bundle. Its contender calls begin, and ends when
// the bundle is right again, or when the benchmark's patience is over.
func (u *bundle) breakAndAwaitRepair(ctx context.Context, begin func() error) (contender, error) {
	if err := u.set(ctx, []byte("garbage")); err != nil {
		return nil, err
	}
	configurations := u.Kube.AdmissionregistrationV1().ValidatingWebhookConfigurations()
	watcher, err := configurations.Watch(ctx, metav1.SingleObject(u.webhook.ObjectMeta))
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context) (outcome, error) {
		defer watcher.Stop()
		if err := begin(); err != nil {
			return outcome{}, err
		}
		select {
		case <-time.After(u.realistic.patience):
			// The next round must start from a right bundle.
			return outcome{unfinished: true}, u.set(ctx, u.right)
		case event := <-watcher.ResultChan():
			webhook, ok := event.Object.(*admissionv1.ValidatingWebhookConfiguration)
			if !ok || event.Type != watch.Modified || !bytes.Equal(webhook.Webhooks[0].ClientConfig.CABundle, u.right) {
				return outcome{}, fmt.Errorf("the watch reported something other than the repair: %v", event)
			}
			return outcome{}, nil
		}
	}, nil
}

// repairByOneRun is timed from the start of the process. Its config lists other webhooks first.
func (u *bundle) repairByOneRun(before ...string) func(build) entrant {
	return func(by build) entrant {
		var fix peer
		return entrant{name: by.name, stop: fix.stop, prepare: func(ctx context.Context) (contender, error) {
			if err := u.baseline(ctx, by); err != nil {
				return nil, err
			}
			fix = by.waitingFix(u.config(before...))
			do, err := u.breakAndAwaitRepair(ctx, fix.Start)
			return fix.withUsage(do), err
		}}
	}
}

// repairByResident is timed from the break, with that many of a fleet's rollouts stuck.
func (u *bundle) repairByResident(beside *teams, stuck int) func(build) entrant {
	return func(by build) entrant {
		var resident peer
		return entrant{name: by.name, stop: resident.stop, prepare: func(ctx context.Context) (contender, error) {
			resident = by.waitingFix(u.config(), "--schedule", "@every "+residentPause.String(), "--listen", "127.0.0.1:0")
			if err := beside.startWithStuckRollouts(ctx, by, resident, stuck); err != nil {
				return nil, err
			}
			u.awaitPasses(2)
			do, err := u.breakAndAwaitRepair(ctx, func() error { return nil })
			return resident.withUsage(do), err
		}}
	}
}

// awaitPasses returns just after a pass has judged the bundle. A break at that moment
// waits a whole pause, and one at any moment would make the time a matter of luck.
// A process that has stopped looking is given three pauses.
func (u *bundle) awaitPasses(count int) {
	for range count {
		select {
		case <-u.handshakes:
		case <-time.After(3 * residentPause):
			return
		}
	}
}

// raceBesideHangingService adds a webhook whose endpoints accept connections and never answer.
func (u *bundle) raceBesideHangingService(ctx context.Context) (err error) {
	var endpoints []netip.Addr
	for range u.realistic.hanging {
		address := u.NewAddress()
		// The kernel completes each connection, and nothing ever reads it.
		listener, listenErr := listenAsBackend(address)
		if listenErr != nil {
			return listenErr
		}
		defer func() { err = errors.Join(err, listener.Close()) }()
		endpoints = append(endpoints, address)
	}
	hanging, _, err := u.addWebhook(ctx, "hanging", endpoints...)
	if err != nil {
		return err
	}
	work := fmt.Sprintf("A broken bundle, beside a Service with %d hanging endpoints", len(endpoints))
	return errors.Join(u.race(ctx, work, u.rounds, u.perBuild(u.repairByOneRun(hanging.Name))...), u.remove(ctx, hanging))
}
