package apiready

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/driftmend/driftmend/checks"
)

// builtIn matches the fields that the API server and its own admission plugins
// fill in on a create. A change there proves nothing about a webhook.
var builtIn = regexp.MustCompile(`^(` + strings.Join([]string{
	`\w+ (status|apiVersion|metadata\.(uid|name|namespace|generation|creationTimestamp|resourceVersion|managedFields))`,
	`\w+ metadata\.(labels|annotations)\.([\w-]+\.)*kubernetes\.io/.*`,
	`Pod spec\.(serviceAccount|serviceAccountName|priority|priorityClassName|preemptionPolicy|` +
		`tolerations|imagePullSecrets|overhead|nodeSelector)`,
	`Pod spec\.(volumes|(initC|c)ontainers\.[^.]+\.volumeMounts)\.kube-api-access-\w+`,
	`Pod spec\.(initC|c)ontainers\.[^.]+\.resources`,
	`Service spec\.(clusterIP|clusterIPs|ipFamilies|ipFamilyPolicy|healthCheckNodePort|ports\.[^.]+\.nodePort)`,
	`PersistentVolume(Claim)? (metadata\.finalizers|spec\.storageClassName)`,
	`Ingress spec\.ingressClassName`,
	`Namespace spec\.finalizers`,
	`DaemonSet metadata\.annotations\.deprecated`,
	`Job (spec\.selector|(spec\.template\.)?metadata\.labels\.(job-name|controller-uid|batch))`,
}, "|") + `)(\.|$)`)

// mutations returns the fields of sent that admission changed or added, at or
// below within. The answer also has defaults, but those are told apart by its
// managedFields, where the API server records them as ours before admission runs.
func mutations(sent, answered []byte, within string) ([]string, error) {
	var before, after node
	if err := json.Unmarshal(sent, &before); err != nil {
		return nil, err
	}
	if err := json.Unmarshal(answered, &after); err != nil {
		return nil, fmt.Errorf("the answer to the probe cannot be read: %w", err)
	}
	var ours node
	for _, entry := range after.fields["metadata"].fields["managedFields"].items {
		if entry.fields["manager"].text == checks.FieldManager {
			ours = entry.fields["fieldsV1"]
		}
	}
	return slices.DeleteFunc(changes("", before, after, ours), func(path string) bool {
		if within != "" {
			return !strings.HasPrefix(path+".", within+".")
		}
		return builtIn.MatchString(after.fields["kind"].text + " " + path)
	}), nil
}

// node is a JSON value: an object, a list, or else a scalar as text. The zero node is absent.
type node struct {
	fields map[string]node
	items  []node
	text   string
}

func (n *node) UnmarshalJSON(encoded []byte) error {
	switch encoded[0] {
	case '{':
		return json.Unmarshal(encoded, &n.fields)
	case '[':
		return json.Unmarshal(encoded, &n.items)
	case '"', 'n':
		return json.Unmarshal(encoded, &n.text)
	}
	n.text = string(encoded)
	return nil
}

// changes compares one value. ours is its part of managedFields: absent if we own
// nothing of it, and {} if we own all of it.
func changes(path string, before, after, ours node) (changed []string) {
	below := func(name string) string { return strings.TrimPrefix(path+"."+name, ".") }
	ownedWhole := ours.fields != nil && len(ours.fields) == 0 && path != ""
	part := func(key string) node {
		if ownedWhole {
			return ours
		}
		return ours.fields[key]
	}
	for _, name := range slices.Sorted(maps.Keys(after.fields)) {
		changed = append(changed, changes(below(name), before.fields[name], after.fields[name], part("f:"+name))...)
	}
	for i, item := range after.items {
		name, earlier := counterpart(item, i, before.items)
		if earlier == nil && (before.items != nil || ours.fields == nil) {
			changed = append(changed, below(name))
			continue
		}
		if earlier != nil {
			changed = append(changed, changes(below(name), *earlier, item, part(keyOf(item, ours)))...)
		}
	}
	added := before.text == "" && ours.fields == nil
	if after.text != "" && (added || before.text != "" && !sameScalar(before.text, after.text)) {
		changed = append(changed, path)
	}
	return changed
}

// counterpart finds an item of a list in its earlier state, by name if it has one.
func counterpart(item node, index int, earlier []node) (name string, found *node) {
	if name = item.fields["name"].text; name != "" {
		index = slices.IndexFunc(earlier, func(other node) bool { return other.fields["name"].text == name })
	} else {
		name = fmt.Sprint(index)
	}
	if index < 0 || index >= len(earlier) {
		return name, nil
	}
	return name, &earlier[index]
}

// keyOf returns the key under which managedFields has an item, such as k:{"name":"app"}.
func keyOf(item, ours node) string {
	for key := range ours.fields {
		var identity node
		encoded, keyed := strings.CutPrefix(key, "k:")
		if !keyed || json.Unmarshal([]byte(encoded), &identity) != nil {
			continue
		}
		differs := func(name string) bool { return identity.fields[name].text != item.fields[name].text }
		if !slices.ContainsFunc(slices.Collect(maps.Keys(identity.fields)), differs) {
			return key
		}
	}
	return ""
}

// sameScalar allows for the API server writing 0.5 CPUs as 500m.
func sameScalar(a, b string) bool {
	first, firstErr := resource.ParseQuantity(a)
	second, secondErr := resource.ParseQuantity(b)
	return a == b || firstErr == nil && secondErr == nil && first.Equal(second)
}
