package scenario

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/stretchr/testify/require"
	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/driftmend/driftmend/tests/internal/cluster"
)

// Config returns a config that is limited to the test's namespace. $NS in the
// body stands for that namespace.
func (s *Scenario) Config(format string, args ...any) string {
	body := "apiVersion: driftmend.io/v1\nkind: Config\nnamespaces: [$NS]\n" + fmt.Sprintf(format, args...) + "\n"
	return strings.ReplaceAll(body, "$NS", s.Namespace)
}

// LeastPrivileged makes a user who has only the roles that driftmend rbac prints
// for config and flags.
func (s *Scenario) LeastPrivileged(config string, flags ...string) RunOptions {
	s.t.Helper()
	name := uniqueName("least")
	printed := s.Run(config, append([]string{"rbac", "--service-account", s.StateNamespace + "/" + name}, flags...)...)
	require.Equal(s.t, 0, printed.ExitCode)

	user := cluster.ServiceAccount(s.StateNamespace, name)
	var roles []rbacv1.Role
	for decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(printed.Stdout)); ; {
		object := &unstructured.Unstructured{}
		err := decoder.Decode(&object.Object)
		if errors.Is(err, io.EOF) {
			break
		}
		require.NoError(s.t, err)
		if object.Object == nil {
			continue
		}
		s.Create(object)
		var role rbacv1.Role
		require.NoError(s.t, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &role))
		roles = append(roles, role)
	}
	for _, role := range roles {
		if len(role.Rules) > 0 {
			s.WaitAllowed(user, role.Namespace, role.Rules[0])
		}
	}
	return RunOptions{User: user}
}

// WaitAllowed waits until the authorizer has learnt that user has a rule.
func (s *Scenario) WaitAllowed(user cluster.User, namespace string, rule rbacv1.PolicyRule) {
	s.t.Helper()
	resource, subresource, _ := strings.Cut(rule.Resources[0], "/")
	access := &authorizationv1.ResourceAttributes{
		Namespace: namespace, Verb: rule.Verbs[0], Group: rule.APIGroups[0], Resource: resource, Subresource: subresource,
	}
	if len(rule.ResourceNames) > 0 {
		access.Name = rule.ResourceNames[0]
	}
	s.Eventually(user.Name+" has its role", func() bool {
		reviews := s.Cluster.Kube.AuthorizationV1().SubjectAccessReviews()
		review, err := reviews.Create(s.t.Context(), &authorizationv1.SubjectAccessReview{
			Spec: authorizationv1.SubjectAccessReviewSpec{User: user.Name, Groups: user.Groups, ResourceAttributes: access},
		}, metav1.CreateOptions{})
		require.NoError(s.t, err)
		return review.Status.Allowed
	})
}
