// Package owners reads managedFields: who wrote a field, when, and how to ask
// them to stop.
package owners

import (
	"bytes"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Manager is a field manager. The zero value means that none is recorded.
type Manager struct {
	Name    string
	Applies bool
	// At is its last write to any of its fields, in whole seconds.
	At time.Time
}

// Newest returns the last writer among the entries for which owns is true.
func Newest(entries []metav1.ManagedFieldsEntry, owns func(manager string, fields []byte) bool) Manager {
	var newest Manager
	for _, entry := range entries {
		if entry.FieldsV1 == nil || entry.Subresource != "" || !owns(entry.Manager, entry.FieldsV1.GetRawBytes()) {
			continue
		}
		manager := Manager{Name: entry.Manager, Applies: entry.Operation == metav1.ManagedFieldsOperationApply}
		if entry.Time != nil {
			manager.At = entry.Time.UTC()
		}
		if !manager.At.Before(newest.At) {
			newest = manager
		}
	}
	return newest
}

// OfTemplate returns the likeliest manager, other than self, to have undone a
// pod-template label. One that overwrote the label owns it. One that removed it
// leaves no trace, so then it is the last to write the template.
func OfTemplate(entries []metav1.ManagedFieldsEntry, self, labelPrefix string) Manager {
	for _, field := range []string{`"f:` + labelPrefix, `"f:template"`} {
		manager := Newest(entries, func(manager string, fields []byte) bool {
			return manager != self && bytes.Contains(fields, []byte(field))
		})
		if manager.Name != "" {
			return manager
		}
	}
	return Manager{}
}

// cures maps a part of a manager's name to the settings that stop it from undoing our writes.
var cures = []struct{ manager, label, bundle string }{
	{
		"argocd",
		"add the revision.driftmend.io/ labels to the Application's ignoreDifferences, and set RespectIgnoreDifferences=true",
		"add the caBundle to the Application's ignoreDifferences, and set RespectIgnoreDifferences=true",
	},
	{
		"kapp-controller",
		"add driftmend's rebase rule for revision.driftmend.io/ labels to the app's kapp Config",
		"let only one kapp-controller pod run, or leave caBundle out of the app's manifest",
	},
	{
		"kapp",
		"add driftmend's rebase rule for revision.driftmend.io/ labels to the app's kapp Config",
		"leave caBundle out of the manifest: kapp then keeps the live value",
	},
	{
		"helm-controller",
		"add /spec/template/metadata/labels to the HelmRelease's driftDetection.ignore",
		"add the caBundle to the HelmRelease's driftDetection.ignore, or leave it out of the chart",
	},
	{
		"kustomize-controller",
		"leave revision.driftmend.io/ labels out of the manifest: Flux keeps fields that it does not apply",
		"leave caBundle out of the manifest: Flux keeps fields that it does not apply",
	},
	{
		"helm",
		"leave revision.driftmend.io/ labels out of the chart, and upgrade without --force-replace",
		"leave caBundle out of the chart, or upgrade with --force-conflicts",
	},
	{
		"cainjector",
		"",
		"point the cert-manager.io/inject-ca-from annotation at the right certificate, or remove it",
	},
	{
		"kubectl",
		"update the workload with kubectl apply, which keeps labels that it did not write, " +
			"and not with replace or rollout undo",
		"leave caBundle out of the manifest that kubectl applies",
	},
}

// LabelCure names the setting that makes manager keep our pod-template labels.
func LabelCure(manager string) string {
	for _, cure := range cures {
		if strings.Contains(manager, cure.manager) && cure.label != "" {
			return cure.label
		}
	}
	return "have it keep pod-template labels that start with revision.driftmend.io/ (a rebase rule for kapp, " +
		`ignoreDifferences for Argo CD), or annotate the workload driftmend.io/ignore: "true"`
}

// BundleCure names the setting that makes manager leave a caBundle alone.
func BundleCure(manager string) string {
	for _, cure := range cures {
		if strings.Contains(manager, cure.manager) {
			return cure.bundle
		}
	}
	return `have it write the right CA or leave caBundle out, or annotate the object driftmend.io/ignore: "true"`
}
