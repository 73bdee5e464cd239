package images

import (
	"archive/tar"
	"context"
	"io"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

// KappController holds busybox and the real kapp-controller. A cluster has it only once the archive of
// WriteKappController is imported.
const KappController = "localhost/kapp-controller:test"

// WriteKappController writes an archive of KappController, given two static binaries.
func WriteKappController(ctx context.Context, to io.Writer, program, busybox string) error {
	links, err := appletLinks(ctx, busybox)
	if err != nil {
		return err
	}
	busyboxLayer, err := layer(busybox, "bin/busybox", links...)
	if err != nil {
		return err
	}
	// The controller writes its certificate under its home, and the sidecar makes its CA file from the original.
	programLayer, err := layer(program, "kapp-controller",
		tar.Header{Typeflag: tar.TypeDir, Name: "tmp/", Mode: 0o1777},
		tar.Header{Typeflag: tar.TypeDir, Name: "home/kapp-controller/", Mode: 0o777},
		tar.Header{Typeflag: tar.TypeDir, Name: "etc/pki/tls/certs/", Mode: 0o777},
		tar.Header{Name: "etc/pki/tls/certs/ca-bundle.crt", Mode: 0o644},
		tar.Header{Name: "etc/pki/tls/certs/ca-bundle.crt.orig", Mode: 0o644})
	if err != nil {
		return err
	}
	built, err := image([]string{"/kapp-controller"}, []v1.Layer{busyboxLayer, programLayer})
	if err != nil {
		return err
	}
	tag, err := name.NewTag(KappController)
	if err != nil {
		return err
	}
	return tarball.Write(tag, built, to)
}
