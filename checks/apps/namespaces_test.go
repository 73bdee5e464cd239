package apps_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/tests/inmemory"
)

func TestWhichNamespacesAreSearched(t *testing.T) {
	names := []string{"bank", "kube-system", "shop", "shop-test"}
	forbidden := apierrors.NewForbidden(corev1.Resource("namespaces"), "", errors.New("no"))
	for name, test := range map[string]struct {
		scope          checks.Scope
		fails          error
		want, requests []string
	}{
		"all": {want: names},
		"less a name": {
			scope: checks.Scope{Exclude: []string{"shop"}}, want: []string{"bank", "kube-system", "shop-test"},
		},
		"less patterns":         {scope: checks.Scope{Exclude: []string{"kube-*", "*-test"}}, want: []string{"bank", "shop"}},
		"less a broken pattern": {scope: checks.Scope{Exclude: []string{"["}}},
		"by label": {
			scope:    checks.Scope{Selector: "team"},
			want:     []string{"bank", "shop", "shop-test"},
			requests: []string{"list namespaces team"},
		},
		"all three": {
			scope: checks.Scope{
				Namespaces: []string{"kube-system", "shop", "shop-test"}, Selector: "team", Exclude: []string{"*-test"},
			},
			want: []string{"shop"}, requests: []string{"get Namespace kube-system", "get Namespace shop"},
		},
		"by a label that none has": {scope: checks.Scope{Selector: "other"}, requests: []string{"list namespaces other"}},
		"by labels that may not be read": {
			scope:    checks.Scope{Selector: "!team", Only: []string{"shop"}},
			fails:    forbidden,
			requests: []string{"get Namespace shop"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			cluster := &inmemory.Cluster{}
			cluster.Before(func(string) error { return test.fails })
			for _, name := range names {
				namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}
				if name != "kube-system" {
					namespace.Labels = map[string]string{"team": name}
				}
				cluster.Add(namespace)
			}

			scope, err := apps.NewSnapshot(cluster, test.scope).Namespaces.Resolve(t.Context(), test.scope)

			assert.Equal(t, test.fails, err)
			var searched []string
			for _, name := range names {
				if scope.Searches(name) {
					searched = append(searched, name)
				}
			}
			assert.Equal(t, test.want, searched)
			assert.ElementsMatch(t, test.requests, cluster.Requests())
		})
	}
}
