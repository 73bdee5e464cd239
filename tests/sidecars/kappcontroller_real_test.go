//go:build kappcontroller

package sidecars_test

import (
	"flag"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/driftmend/driftmend/tests/fixture/backend"
	"github.com/driftmend/driftmend/tests/internal/images"
	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/scenario"
)

var (
	kappProgram = flag.String("kapp-controller", "",
		"the absolute path of a static build of kapp-controller, the `program`")
	kappCRDs = flag.String("kapp-controller-crds", "",
		"the absolute path of config/config/crds.yml, the `file` in its source")
)

// installKappController runs the real program, under the stand-in's names.
func installKappController(t *testing.T, s *scenario.Scenario) *objects.KappController {
	require.NoError(t, s.Cluster.ImportKappController(t.Context(), *kappProgram), "-kapp-controller")
	text, err := os.ReadFile(*kappCRDs)
	require.NoError(t, err, "-kapp-controller-crds")
	for document := range strings.SplitSeq(string(text), "\n---\n") {
		crd := &apiextensionsv1.CustomResourceDefinition{}
		if require.NoError(t, yaml.Unmarshal([]byte(document), crd)); crd.Name != "" {
			s.Create(crd)
		}
	}

	kapp := objects.NewKappController(s.Namespace,
		objects.KappOptions{APIService: objects.KappAPIService, Tweaks: []objects.Tweak{realProgram(s.Namespace)}})
	s.Create(&rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: s.Namespace + "-kapp-controller"},
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: "cluster-admin"},
		Subjects: []rbacv1.Subject{{
			Kind: rbacv1.ServiceAccountKind, Namespace: s.Namespace, Name: kapp.Deployment.Spec.Template.Spec.ServiceAccountName,
		}},
	})
	s.Create(kapp.Objects()...)
	s.WaitRolledOut(kapp.Deployment)
	s.WaitAPIAnswers(kapp.APIService)
	// It may have pushed its config before the sidecar listened, which is the very fault that the preset repairs.
	s.Run("", append([]string{"fix"}, preset(s)...)...).Exits(0)
	return kapp
}

func realProgram(namespace string) objects.Tweak {
	return func(w *objects.Workload) {
		controller, sidecar := &w.Template.Spec.Containers[0], &w.Template.Spec.Containers[1]
		controller.Args = []string{"-packaging-global-namespace=" + namespace, "-enable-api-priority-and-fairness=false"}
		sidecar.Args = []string{"--sidecarexec"}
		for _, container := range []*corev1.Container{controller, sidecar} {
			container.Image, container.Env = images.KappController, []corev1.EnvVar{
				{Name: "KAPPCTRL_MEM_TMP_DIR", Value: "/shared"},
				{Name: "KAPPCTRL_SIDECAREXEC_SOCK", Value: "/shared/sidecar.sock"},
				{Name: "KAPPCTRL_SYSTEM_NAMESPACE", Value: namespace},
				{Name: "KAPPCTRL_API_PORT", Value: strconv.Itoa(backend.Port)},
			}
		}
	}
}
