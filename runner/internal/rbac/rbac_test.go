package rbac

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/driftmend/driftmend/checks"
)

func TestRules(t *testing.T) {
	secret := func(namespace, name string) checks.Object {
		return checks.Object{Kind: checks.Secret, Namespace: namespace, Name: name}
	}
	get := func(object checks.Object) checks.Access { return checks.Access{Verb: "get", Object: object} }
	repair := func(verb string, object checks.Object) checks.Access {
		return checks.Access{Verb: verb, Object: object, ForRepair: true}
	}
	for name, test := range map[string]struct {
		access   []checks.Access
		readOnly bool
		want     []string
	}{
		"names share a rule": {
			access: []checks.Access{get(secret("shop", "b")), get(secret("shop", "a")), get(secret("shop", "a"))},
			want:   []string{"shop: [get] [secrets] [a b]"},
		},
		"a verb reaches only its own names": {
			access: []checks.Access{
				get(secret("shop", "a")), get(secret("shop", "b")), repair("patch", secret("shop", "a")),
			},
			want: []string{"shop: [patch] [secrets] [a]", "shop: [get] [secrets] [a b]"},
		},
		"any name covers one, in its own namespace only": {
			access: []checks.Access{get(secret("shop", "a")), get(secret("shop", "")), get(secret("bank", "a"))},
			want:   []string{"shop: [get] [secrets] []", "bank: [get] [secrets] [a]"},
		},
		"the cluster covers a namespace": {
			access: []checks.Access{get(secret("shop", "a")), get(secret("bank", "")), get(secret("", ""))},
			want:   []string{": [get] [secrets] []"},
		},
		"a name in the whole cluster covers only that name": {
			access: []checks.Access{get(secret("shop", "a")), get(secret("shop", "b")), get(secret("", "a"))},
			want:   []string{": [get] [secrets] [a]", "shop: [get] [secrets] [b]"},
		},
		"a namespace is read under a Role": {
			access: []checks.Access{get(checks.Object{Kind: checks.Namespace, Name: "shop"})},
			want:   []string{"shop: [get] [namespaces] [shop]"},
		},
		"a dropped permission covers nothing": {
			access: []checks.Access{
				get(secret("shop", "a")), repair("get", secret("", "")), repair("patch", secret("shop", "a")),
			},
			readOnly: true,
			want:     []string{"shop: [get] [secrets] [a]"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			var got []string
			for namespace, rules := range Rules(test.access, test.readOnly) {
				for _, rule := range rules {
					got = append(got, fmt.Sprint(namespace, ": ", rule.Verbs, rule.Resources, rule.ResourceNames))
				}
			}
			assert.ElementsMatch(t, test.want, got)
		})
	}
}
