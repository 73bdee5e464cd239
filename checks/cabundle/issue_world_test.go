package cabundle

import (
	"context"
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/conf"
	"github.com/driftmend/driftmend/checks/internal/certs"
	"github.com/driftmend/driftmend/checks/issuer"
	"github.com/driftmend/driftmend/tests/inmemory"
)

var issuedSecret = checks.Object{Kind: checks.Secret, Namespace: metrics.Namespace, Name: "tls"}

// issuingWorld is a Secret, two webhook configurations and two pods, in memory.
// It must be made in a synctest bubble, whose clock it runs on.
type issuingWorld struct {
	t       *testing.T
	issue   Issue
	secret  *corev1.Secret
	holders []*admissionv1.ValidatingWebhookConfiguration
	pods    [2]issuingPod
	version int
}

type issuingPod struct {
	serves               certs.List
	unready, unreachable bool
}

// newIssuingWorld works, on a certificate of someone else's that lasts a year and has left to go.
func newIssuingWorld(t *testing.T, left time.Duration) *issuingWorld {
	ca, leaf, key, err := issuer.Issue([]string{metrics.Host()}, time.Now().Add(left-year), year)
	require.NoError(t, err)
	w := &issuingWorld{t: t, issue: Issue{Adopt: true}, secret: &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: issuedSecret.Namespace, Name: issuedSecret.Name, ResourceVersion: "0"},
		Type:       corev1.SecretTypeTLS, Data: map[string][]byte{"ca.crt": ca, "tls.crt": leaf, "tls.key": key},
	}}
	for i, name := range []string{"a", "b"} {
		w.pods[i].serves = certs.Parse(leaf)
		w.holders = append(w.holders, &admissionv1.ValidatingWebhookConfiguration{
			ObjectMeta: metav1.ObjectMeta{Name: name, ResourceVersion: "0"},
			Webhooks: []admissionv1.ValidatingWebhook{{ClientConfig: admissionv1.WebhookClientConfig{
				Service: &admissionv1.ServiceReference{Namespace: metrics.Namespace, Name: metrics.Name}, CABundle: ca,
			}}},
		})
	}
	return w
}

func (w *issuingWorld) bundle(holder int) *[]byte {
	return &w.holders[holder].Webhooks[0].ClientConfig.CABundle
}

func (w *issuingWorld) reload(pod int) {
	if w.secret != nil {
		w.pods[pod].serves = certs.Parse(w.secret.Data["tls.crt"])
	}
}

// issuingView answers each request from the world as it is then.
type issuingView struct {
	checks.Cluster
	world *issuingWorld
	// around makes a request, and may let other things happen first.
	around func(request func())
}

func (v issuingView) objects() *inmemory.Cluster {
	slice := &discoveryv1.EndpointSlice{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: metrics.Namespace, Labels: map[string]string{discoveryv1.LabelServiceName: metrics.Name},
		},
		Ports: []discoveryv1.EndpointPort{{Port: new(int32(443))}},
	}
	for i, pod := range v.world.pods {
		slice.Endpoints = append(slice.Endpoints, discoveryv1.Endpoint{
			Addresses: []string{strconv.Itoa(i)}, Conditions: discoveryv1.EndpointConditions{Ready: new(!pod.unready)},
		})
	}
	cluster := &inmemory.Cluster{}
	cluster.Add(slice, &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: metrics.Namespace, Name: metrics.Name},
		Spec:       corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 443, Protocol: corev1.ProtocolTCP}}},
	})
	for _, h := range v.world.holders {
		cluster.Add(h)
	}
	if v.world.secret != nil {
		cluster.Add(v.world.secret)
	}
	return cluster
}

func (v issuingView) Get(ctx context.Context, object checks.Object, into runtime.Object) (err error) {
	v.around(func() { err = v.objects().Get(ctx, object, into) })
	return err
}

func (v issuingView) List(ctx context.Context, query checks.Query, each func(runtime.Object)) (err error) {
	v.around(func() { err = v.objects().List(ctx, query, each) })
	return err
}

func (v issuingView) Handshake(
	_ context.Context, endpoint checks.Endpoint, _ string,
) (served checks.Served, err error) {
	v.around(func() {
		if pod := v.world.pods[endpoint.Address[0]-'0']; pod.unreachable {
			err = context.DeadlineExceeded
		} else {
			served.Chain = pod.serves
		}
	})
	return served, err
}

func atOnce(request func()) { request() }

// observe returns the findings about the Secret and the two holders, in that order.
func (w *issuingWorld) observe(around func(func())) []checks.Finding {
	var bundles []Bundle
	for _, name := range []string{"a", "b"} {
		bundles = append(bundles, Bundle{
			Target: conf.HolderRef{Kind: checks.ValidatingWebhooks, Name: name}, Secret: new(conf.SecretRef(issuedSecret)),
		})
	}
	bundles[0].Issue = &w.issue
	env := checks.Env{Cluster: issuingView{world: w, around: around}}
	findings := New(Options{Bundles: bundles}).Observe(w.t.Context(), env).Findings
	slices.SortFunc(findings, func(a, b checks.Finding) int {
		return slices.Index([]string{"tls", "a", "b"}, a.Object.Name) - slices.Index([]string{"tls", "a", "b"}, b.Object.Name)
	})
	return findings
}

// guardedWrite reports false if its object has changed since it was read.
type guardedWrite func() bool

// writesOf returns the requests that carry out an action, in order.
func (w *issuingWorld) writesOf(action checks.Action) (writes []guardedWrite) {
	switch action := action.(type) {
	case checks.Patch:
		value, err := base64.StdEncoding.DecodeString(action.Value)
		require.NoError(w.t, err)
		return []guardedWrite{w.bundleWrite(action.Object, action.ResourceVersion, value)}
	case checks.Promote:
		return []guardedWrite{w.secretWrite(action.ResourceVersion, nil, map[string][]byte{
			action.To.CA: action.Value(action.From.CA), action.To.Cert: action.Value(action.From.Cert),
			action.To.Key:  action.Value(action.From.Key),
			action.From.CA: nil, action.From.Cert: nil, action.From.Key: nil,
		})}
	case checks.Issue:
		data, err := issuer.Generate(action, time.Now())
		require.NoError(w.t, err)
		for _, b := range action.Bundles {
			if b.First {
				writes = append(writes, w.bundleWrite(b.Holder, b.ResourceVersion, slices.Concat(b.Keep, data[action.Keys.CA])))
			}
		}
		deadline := time.Now().Add(checks.IssueTimeout)
		writes = append(writes, w.secretWrite(action.ResourceVersion, action.Annotations, data))
		for i, write := range writes {
			writes[i] = func() bool { return time.Now().Before(deadline) && write() }
		}
		return writes
	}
	panic(fmt.Sprintf("%T", action))
}

func (w *issuingWorld) nextVersion() string {
	w.version++
	return strconv.Itoa(w.version)
}

func (w *issuingWorld) bundleWrite(holder checks.Object, version string, value []byte) guardedWrite {
	return func() bool {
		i := int(holder.Name[0] - 'a')
		if w.holders[i].ResourceVersion != version {
			return false
		}
		*w.bundle(i), w.holders[i].ResourceVersion = value, w.nextVersion()
		return true
	}
}

func (w *issuingWorld) secretWrite(version string, annotations map[string]string, data map[string][]byte) guardedWrite {
	return func() bool {
		if w.secret == nil && version == "" {
			w.secret = &corev1.Secret{
				ObjectMeta: metav1.ObjectMeta{Namespace: issuedSecret.Namespace, Name: issuedSecret.Name},
				Type:       corev1.SecretTypeTLS,
				Data:       map[string][]byte{},
			}
		}
		if w.secret == nil || w.secret.ResourceVersion != version {
			return false
		}
		for key, value := range annotations {
			metav1.SetMetaDataAnnotation(&w.secret.ObjectMeta, key, value)
		}
		maps.Copy(w.secret.Data, data)
		maps.DeleteFunc(w.secret.Data, func(_ string, value []byte) bool { return value == nil })
		// With no managedFields, this is what dates the last change.
		w.secret.ResourceVersion, w.secret.CreationTimestamp = w.nextVersion(), metav1.Now()
		return true
	}
}

// step observes, and makes the repairs that are asked for, rounds times.
func (w *issuingWorld) step(rounds int) {
	for range rounds {
		for _, finding := range w.observe(atOnce) {
			for _, repair := range finding.Repairs {
				for _, write := range w.writesOf(repair.Action) {
					require.True(w.t, write())
				}
			}
		}
	}
}

func (v issuingView) Proxy(ctx context.Context, service checks.Object, port int32) (checks.Reply, error) {
	return new(inmemory.Cluster).Proxy(ctx, service, port)
}

func (v issuingView) Review(ctx context.Context, review checks.Review) (int, error) {
	return new(inmemory.Cluster).Review(ctx, review)
}
