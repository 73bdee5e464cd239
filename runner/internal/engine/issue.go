package engine

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/issuer"
	"github.com/driftmend/driftmend/checks/parallel"
	"github.com/driftmend/driftmend/runner/internal/kube"
	"github.com/driftmend/driftmend/runner/internal/repair"
)

// bundlePropagation is how long the API servers get to learn of a new CA, before
// a Secret is created that running pods may load at once.
const bundlePropagation = 2 * time.Second

// issue makes a certificate and stores it. A dry run makes none, and has the server
// validate the same writes with empty values.
func issue(ctx context.Context, api kube.API, action checks.Issue, dryRun bool) (err error) {
	if action.ResourceVersion == "" {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, checks.IssueTimeout)
		defer cancel()
	}
	data := map[string][]byte{action.Keys.CA: {}, action.Keys.Cert: {}, action.Keys.Key: {}}
	if !dryRun {
		if data, err = issuer.Generate(action, time.Now()); err != nil {
			return fmt.Errorf("make the certificate: %w", err)
		}
	}
	if err := addCA(ctx, api.Writer(true), action.Bundles, data[action.Keys.CA]); err != nil {
		return err
	}
	first := slices.DeleteFunc(slices.Clone(action.Bundles), func(b checks.IssueBundle) bool { return !b.First })
	if len(first) > 0 && !dryRun {
		// A Secret that is refused at every run would otherwise leave a CA behind each time.
		if err := store(ctx, api.Writer(true), action, data); err != nil {
			return err
		}
		if err := addCA(ctx, api.Writer(false), first, data[action.Keys.CA]); err != nil {
			return err
		}
		select {
		case <-time.After(bundlePropagation):
		case <-ctx.Done():
			return ctx.Err()
		}
		if err := stillTrusted(ctx, api, first, data[action.Keys.CA]); err != nil {
			return err
		}
	}
	return store(ctx, api.Writer(dryRun), action, data)
}

// stillTrusted fails if another writer has taken the new CA out of a bundle again.
func stillTrusted(ctx context.Context, api kube.API, bundles []checks.IssueBundle, ca []byte) error {
	return cmp.Or(parallel.Map(bundles, func(b checks.IssueBundle) error {
		held, err := b.Read(ctx, api)
		if err == nil && !bytes.Contains(held, ca) {
			return repair.Unsuccessful(
				"another writer took the new CA out of " + b.Holder.String() + ", so the Secret was not created")
		}
		return err
	})...)
}

func store(ctx context.Context, writer kube.Writer, action checks.Issue, data map[string][]byte) error {
	if action.ResourceVersion != "" {
		at := kube.Version{Object: action.Secret, ResourceVersion: action.ResourceVersion}
		return kube.SetSecretData(ctx, writer, at, action.Annotations, data)
	}
	return writer.Create(ctx, checks.Secret, &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: action.Secret.Namespace, Name: action.Secret.Name, Annotations: action.Annotations,
		},
		Type: action.Type, Data: data,
	})
}

// addCA patches each holder once. The first is patched before the others: if several runs issue at
// once, all but one get a conflict there and stop.
func addCA(ctx context.Context, writer kube.Writer, bundles []checks.IssueBundle, ca []byte) error {
	var holders []kube.Version
	fields := map[kube.Version][]kube.Field[string]{}
	for _, b := range bundles {
		holder := kube.Version{Object: b.Holder, ResourceVersion: b.ResourceVersion}
		if fields[holder] == nil {
			holders = append(holders, holder)
		}
		bundle := base64.StdEncoding.EncodeToString(slices.Concat(b.Keep, ca))
		fields[holder] = append(fields[holder], kube.Field[string]{Path: b.Path, Value: bundle})
	}
	if len(holders) == 0 {
		return nil
	}
	patch := func(holder kube.Version) error { return kube.Set(ctx, writer, holder, nil, fields[holder]...) }
	if err := patch(holders[0]); err != nil {
		return err
	}
	return cmp.Or(parallel.Map(holders[1:], patch)...)
}

func promote(ctx context.Context, writer kube.Writer, action checks.Promote) error {
	// Not JSON Patch's move: once another run has made it, that fails as invalid, and not as a conflict.
	data, to := map[string][]byte{}, keyList(action.To)
	for i, from := range keyList(action.From) {
		data[from], data[to[i]] = nil, action.Value(from)
	}
	at := kube.Version{Object: action.Secret, ResourceVersion: action.ResourceVersion}
	return kube.SetSecretData(ctx, writer, at, nil, data)
}

func keyList(keys checks.CertificateKeys) []string { return []string{keys.CA, keys.Cert, keys.Key} }

func diffOfIssue(action checks.Issue) []string {
	verb := "patch "
	if action.ResourceVersion == "" {
		verb = "create "
	}
	return []string{
		verb + action.Secret.String(),
		"+ " + action.Keys.CA + ": a new CA, whose key is thrown away",
		fmt.Sprintf("+ %s: a certificate that lasts %s, for %s",
			action.Keys.Cert, action.Validity, strings.Join(action.DNSNames, ", ")),
		"+ " + action.Keys.Key + ": its private key",
	}
}

func diffOfPromote(action checks.Promote) []string {
	return []string{
		"patch " + action.Secret.String(),
		"- " + strings.Join(keyList(action.From), ", "),
		"+ " + strings.Join(keyList(action.To), ", ") + ", with their values",
	}
}
