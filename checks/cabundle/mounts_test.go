package cabundle

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/driftmend/driftmend/checks"
)

func TestArgumentsShowWhichKeysAPodReads(t *testing.T) {
	secret := checks.Object{Kind: checks.Secret, Name: "tls"}
	for argument, want := range map[string]string{
		"--certificate=/certs/cert": "cert", "--certificate=/certs/tls.crt": "", "--other=/elsewhere/cert": "",
	} {
		pod := &corev1.Pod{Spec: corev1.PodSpec{
			Containers: []corev1.Container{
				{Args: []string{argument}, VolumeMounts: []corev1.VolumeMount{{Name: "v", MountPath: "/certs/"}}},
			},
			Volumes: []corev1.Volume{
				{Name: "v", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: "tls"}}},
			},
		}}
		assert.Equal(t, want, keyItLacks(pod, secret, layouts[KeysTLS].CertificateKeys), argument)
	}
}
