// Package rbac turns the permissions that checks declare into roles.
package rbac

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/yaml"

	"github.com/driftmend/driftmend/checks"
)

// Rules returns the fewest rules that grant access, by namespace. Those under
// the empty name belong in a ClusterRole.
func Rules(access []checks.Access, readOnly bool) map[string][]rbacv1.PolicyRule {
	needed := sets.New[checks.Access]()
	for _, a := range access {
		if !readOnly || !a.ForRepair {
			a.ForRepair, a.Object.Namespace = false, roleNamespace(a)
			needed.Insert(a)
		}
	}

	// Collect the names per verb, then the verbs that share their names.
	names := map[checks.Access][]string{}
	for a := range needed {
		if hasWider(needed, a) {
			continue
		}
		anyName := a
		anyName.Object.Name = ""
		names[anyName] = append(names[anyName], a.Object.Name)
	}
	type target struct{ namespace, group, resource, names string }
	verbs := map[target][]string{}
	for a, list := range names {
		slices.Sort(list)
		t := target{a.Object.Namespace, a.Group(), a.Resource(), strings.Join(list, " ")}
		verbs[t] = append(verbs[t], a.Verb)
	}

	order := func(a, b target) int {
		return cmp.Or(cmp.Compare(a.group, b.group), cmp.Compare(a.resource, b.resource), cmp.Compare(a.names, b.names))
	}
	rules := map[string][]rbacv1.PolicyRule{}
	for _, t := range slices.SortedFunc(maps.Keys(verbs), order) {
		rules[t.namespace] = append(rules[t.namespace], rbacv1.PolicyRule{
			APIGroups: []string{t.group}, Resources: []string{t.resource},
			ResourceNames: strings.Fields(t.names), Verbs: slices.Sorted(slices.Values(verbs[t])),
		})
	}
	return rules
}

// hasWider reports whether all holds the same access for any name, for the whole cluster, or for both.
func hasWider(all sets.Set[checks.Access], access checks.Access) bool {
	for _, namespace := range []string{access.Object.Namespace, ""} {
		for _, name := range []string{access.Object.Name, ""} {
			wider := access
			wider.Object.Namespace, wider.Object.Name = namespace, name
			if wider != access && all.Has(wider) {
				return true
			}
		}
	}
	return false
}

// roleNamespace returns the namespace of the Role that grants access, or none for a ClusterRole.
func roleNamespace(access checks.Access) string {
	// The API server authorizes a get of a Namespace within that namespace, so it
	// takes no ClusterRole. A list or a watch does, even of one name.
	if access.Object.Kind == checks.Namespace && access.Verb == "get" {
		return access.Object.Name
	}
	return access.Object.Namespace
}

// Write prints a role and a binding to account for each set of rules.
func Write(w io.Writer, rules map[string][]rbacv1.PolicyRule, account rbacv1.Subject) error {
	for _, namespace := range slices.Sorted(maps.Keys(rules)) {
		kind := "Role"
		if namespace == "" {
			kind = "ClusterRole"
		}
		// The account's namespace is in the name, or two installations would collide.
		meta := metav1.ObjectMeta{Namespace: namespace, Name: account.Namespace + ":" + account.Name}
		typed := func(kind string) metav1.TypeMeta {
			return metav1.TypeMeta{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: kind}
		}
		// The cluster-scoped kinds have the same fields.
		role, err := yaml.Marshal(rbacv1.Role{TypeMeta: typed(kind), ObjectMeta: meta, Rules: rules[namespace]})
		if err != nil {
			return err
		}
		binding, err := yaml.Marshal(rbacv1.RoleBinding{
			TypeMeta: typed(kind + "Binding"), ObjectMeta: meta, Subjects: []rbacv1.Subject{account},
			RoleRef: rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: kind, Name: meta.Name},
		})
		if err != nil {
			return err
		}
		if _, err := fmt.Fprintf(w, "---\n%s---\n%s", role, binding); err != nil {
			return err
		}
	}
	return nil
}
