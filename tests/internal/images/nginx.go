package images

import (
	"archive/tar"
	"context"
	"fmt"
	"io"
	"os/exec"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

// Nginx holds busybox and the entrypoint nginx, with no config. A cluster has it
// only once the archive of WriteNginx is imported.
const Nginx = "localhost/nginx:test"

// WriteNginx writes an archive of Nginx, given a static busybox and the binary of
// Debian's nginx package. The libraries that nginx links to come from this machine.
func WriteNginx(ctx context.Context, to io.Writer, nginx, busybox string) error {
	links, err := appletLinks(ctx, busybox)
	if err != nil {
		return err
	}
	busyboxLayer, err := layer(busybox, "bin/busybox", links...)
	if err != nil {
		return err
	}
	// Debian's build keeps its temporary files here.
	nginxLayer, err := layer(nginx, "bin/nginx",
		tar.Header{Typeflag: tar.TypeDir, Name: "tmp/", Mode: 0o1777},
		tar.Header{Typeflag: tar.TypeDir, Name: "var/lib/nginx/", Mode: 0o777})
	if err != nil {
		return err
	}
	layers := []v1.Layer{busyboxLayer, nginxLayer}

	linked, err := exec.CommandContext(ctx, "ldd", nginx).Output()
	if err != nil {
		return fmt.Errorf("ldd %s: %w", nginx, err)
	}
	for word := range strings.FieldsSeq(string(linked)) {
		if path, isPath := strings.CutPrefix(word, "/"); isPath {
			library, err := layer(word, path)
			if err != nil {
				return err
			}
			layers = append(layers, library)
		}
	}

	built, err := image([]string{"/bin/nginx"}, layers)
	if err != nil {
		return err
	}
	tag, err := name.NewTag(Nginx)
	if err != nil {
		return err
	}
	return tarball.Write(tag, built, to)
}
