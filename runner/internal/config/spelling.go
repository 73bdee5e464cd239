package config

import (
	"fmt"
	"slices"
	"strings"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/conf"
)

// respell drops the kind from a name that `kubectl get -o name` printed, where the
// key already says what kind is meant. path leads to the value.
func respell(path, text string) (string, error) {
	key, _, _ := strings.Cut(path[strings.LastIndex(path, ".")+1:], "[")
	switch first, rest, _ := strings.Cut(text, "/"); key {
	case "namespace", "namespaces", "excludeNamespaces":
		if rest != "" && slices.Contains([]string{"namespace", "namespaces", "ns"}, strings.ToLower(first)) {
			return rest, nil
		}
	case "apiService":
		var holder conf.HolderRef
		if holder.UnmarshalText([]byte(text)) == nil && holder.Kind == checks.APIService {
			return holder.Name, nil
		}
	case "secret":
		var source conf.SourceRef
		if source.UnmarshalText([]byte(rest)) == nil && source.Kind == checks.Secret {
			return first + "/" + source.Name, nil
		}
		if first == checks.Secret.Lower() && rest != "" {
			return "", fmt.Errorf("%.80q has a kind where the namespace belongs: "+
				"write NAMESPACE/NAME, or secret/secret/NAME if the namespace is called secret", text)
		}
	}
	return text, nil
}
