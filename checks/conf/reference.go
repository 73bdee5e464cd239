package conf

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/driftmend/driftmend/checks"
)

// HolderRef is KIND/NAME, for an object that holds a caBundle.
type HolderRef checks.Object

// UnmarshalText parses the reference.
func (r *HolderRef) UnmarshalText(text []byte) error {
	return parseReference((*checks.Object)(r), string(text), "KIND/NAME", checks.HolderKinds()...)
}

func (r HolderRef) String() string { return r.Kind.Lower() + "/" + r.Name }

// SecretRef is NAMESPACE/NAME, for a Secret.
type SecretRef checks.Object

// UnmarshalText parses the reference.
func (r *SecretRef) UnmarshalText(text []byte) error {
	return parseReference((*checks.Object)(r), string(text), "NAMESPACE/NAME", checks.Secret)
}

func (r SecretRef) String() string { return r.Namespace + "/" + r.Name }

// WorkloadRef is NAMESPACE/KIND/NAME, for a Deployment, StatefulSet, DaemonSet or Argo Rollout.
type WorkloadRef checks.Object

// UnmarshalText parses the reference.
func (r *WorkloadRef) UnmarshalText(text []byte) error {
	return parseReference((*checks.Object)(r), string(text), "NAMESPACE/KIND/NAME", checks.WorkloadKinds()...)
}

func (r WorkloadRef) String() string { return r.Namespace + "/" + r.Kind.Lower() + "/" + r.Name }

// ParseWorkload reads a WorkloadRef, or one to any owner of pods, whose kind then has its group, as in
// shop/broker.example.com/bus. Such a kind keeps the letter case that it was given.
func ParseWorkload(text string) (checks.Object, error) {
	var ref WorkloadRef
	err := ref.UnmarshalText([]byte(text))
	if parts := strings.Split(strings.TrimSpace(text), "/"); err != nil && len(parts) == 3 {
		owner := checks.Object{Namespace: parts[0], Kind: checks.Kind(parts[1]), Name: parts[2]}
		if ValidateNamespace(owner.Namespace) == nil && IsOwner(owner) {
			return owner, nil
		}
	}
	return checks.Object(ref), err
}

var ownerKind = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9]{0,62}\.[a-z0-9.-]{0,253}$`)

// IsOwner reports whether a real owner of pods could have this kind and name. Anyone can write anything
// into an ownerReference, and these end up in the ledger and in the commands of hints.
func IsOwner(object checks.Object) bool {
	return ownerKind.MatchString(string(object.Kind)) && len(validation.IsDNS1123Subdomain(object.Name)) == 0
}

// SourceRef is KIND/NAME, for a Secret or ConfigMap in a workload's namespace.
type SourceRef checks.Object

// UnmarshalText parses the reference.
func (r *SourceRef) UnmarshalText(text []byte) error {
	return parseReference((*checks.Object)(r), string(text), "KIND/NAME", checks.Secret, checks.ConfigMap)
}

func (r SourceRef) String() string { return r.Kind.Lower() + "/" + r.Name }

// ParseSource reads a SourceRef, or one to a SecretProviderClass.
func ParseSource(text string) (ref SourceRef, err error) {
	err = parseReference((*checks.Object)(&ref), text, "KIND/NAME", checks.Secret, checks.ConfigMap, checks.ProviderClass)
	return ref, err
}

// In returns the source as an object in namespace.
func (r SourceRef) In(namespace string) checks.Object {
	return checks.Object{Kind: r.Kind, Namespace: namespace, Name: r.Name}
}

// CARef is NAMESPACE/KIND/NAME, for a Secret or ConfigMap that holds a CA.
type CARef checks.Object

// UnmarshalText parses the reference.
func (r *CARef) UnmarshalText(text []byte) error {
	return parseReference((*checks.Object)(r), string(text), "NAMESPACE/KIND/NAME", checks.Secret, checks.ConfigMap)
}

func (r CARef) String() string { return r.Namespace + "/" + r.Kind.Lower() + "/" + r.Name }

// ValidateNamespace returns an error unless name could name a namespace.
func ValidateNamespace(name string) error {
	if len(validation.IsDNS1123Label(name)) > 0 {
		return fmt.Errorf("%q is not a namespace name: use at most 63 lower-case letters, digits and '-'", name)
	}
	return nil
}

func parseReference(into *checks.Object, text, form string, allowed ...checks.Kind) error {
	parts, roles := strings.Split(strings.TrimSpace(text), "/"), strings.Split(form, "/")
	if len(parts) != len(roles) {
		return fmt.Errorf("%q is not of the form %s", text, form)
	}
	object := checks.Object{Kind: allowed[0]}
	for i, part := range parts {
		var err error
		switch roles[i] {
		case "NAMESPACE":
			object.Namespace, err = part, ValidateNamespace(part)
		case "KIND":
			object.Kind, err = parseKind(part, allowed)
		case "NAME":
			object.Name = part
			if len(validation.IsDNS1123Subdomain(part)) > 0 {
				err = fmt.Errorf("%q is not an object name: use lower-case letters, digits, '-' and '.'", part)
			}
		}
		if err != nil {
			return fmt.Errorf("%q (%s): %w", text, form, err)
		}
	}
	*into = object
	return nil
}

// parseKind accepts what kubectl does: any letter case, plural, short, and
// qualified by group as `kubectl get -o name` prints it.
func parseKind(text string, allowed []checks.Kind) (checks.Kind, error) {
	name, group, qualified := strings.Cut(strings.ToLower(text), ".")
	names := make([]string, len(allowed))
	for i, kind := range allowed {
		names[i] = kind.Lower()
		resource := kind.Resource()
		spelled := name == kind.Lower() || name == resource.Resource || slices.Contains(kind.ShortNames(), name)
		if spelled && (!qualified || strings.TrimPrefix(group, resource.Version+".") == resource.Group) {
			return kind, nil
		}
	}
	return "", fmt.Errorf("the kind %q is not one of %s", text, strings.Join(names, ", "))
}
