package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

const (
	// archivedRepository is the chart's default. No public registry answers to it.
	archivedRepository = "localhost/driftmend"
	// user is numeric, or the kubelet could not verify runAsNonRoot.
	user = "65532:65532"
)

// imagePlatforms are those of the image unless others are asked for.
var imagePlatforms = platforms{{"linux", "amd64"}, {"linux", "arm64"}}

// image pushes the image to repository or, if that is empty, writes an archive.
func (b build) image(ctx context.Context, repository string) error {
	if repository == "" {
		return b.archiveImage(ctx)
	}
	target, err := parseRepository(repository)
	if err != nil {
		return err
	}
	_, err = b.pushImage(ctx, target)
	return err
}

// parseRepository is strict, so that a bare name does not send the image to Docker Hub.
func parseRepository(text string) (name.Repository, error) {
	repository, err := name.NewRepository(text, name.StrictValidation)
	if err != nil {
		return name.Repository{}, fmt.Errorf("%q is not of the form REGISTRY/NAME, with no tag: %w", text, err)
	}
	return repository, nil
}

func (b build) pushImage(ctx context.Context, repository name.Repository) (name.Digest, error) {
	images, err := b.images(ctx)
	if err != nil {
		return name.Digest{}, err
	}
	index, tag := b.index(images), repository.Tag(b.version)
	auth := remote.WithAuthFromKeychain(authn.DefaultKeychain)
	if err := remote.WriteIndex(tag, index, remote.WithContext(ctx), auth); err != nil {
		return name.Digest{}, fmt.Errorf("push %s: %w", tag, err)
	}
	digest, err := index.Digest()
	if err != nil {
		return name.Digest{}, err
	}
	return repository.Digest(digest.String()), b.sayDigest(tag.String(), digest.String())
}

func (b build) images(ctx context.Context) (images []v1.Image, err error) {
	for _, p := range b.platforms {
		if p.os != "linux" {
			return nil, fmt.Errorf("an image is for linux, not %s", p)
		}
	}
	for _, p := range b.platforms {
		image, err := b.imageFor(ctx, p)
		if err != nil {
			return nil, err
		}
		images = append(images, image)
	}
	return images, nil
}

func (b build) imageFor(ctx context.Context, p platform) (v1.Image, error) {
	binary, err := b.compile(ctx, p)
	if err != nil {
		return nil, err
	}
	compressed, err := tarGzipOf(file{name: "driftmend", content: binary, executable: true})
	if err != nil {
		return nil, err
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(compressed)), nil }
	layer, err := tarball.LayerFromOpener(open, tarball.WithMediaType(types.OCILayer))
	if err != nil {
		return nil, err
	}
	scratch := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	base, err := mutate.ConfigFile(scratch, &v1.ConfigFile{
		OS: p.os, Architecture: p.arch, Created: v1.Time{Time: modified}, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{
			Entrypoint: []string{"/driftmend"}, User: user,
			Labels: map[string]string{
				"org.opencontainers.image.title":   "driftmend",
				"org.opencontainers.image.version": b.version,
			},
		},
	})
	if err != nil {
		return nil, err
	}
	if err := b.say(p.String(), int64(len(compressed))); err != nil {
		return nil, err
	}
	return mutate.AppendLayers(base, layer)
}

func (b build) index(images []v1.Image) v1.ImageIndex {
	var entries []mutate.IndexAddendum
	for i, p := range b.platforms {
		descriptor := v1.Descriptor{Platform: &v1.Platform{OS: p.os, Architecture: p.arch}}
		entries = append(entries, mutate.IndexAddendum{Add: images[i], Descriptor: descriptor})
	}
	return mutate.AppendManifests(empty.Index, entries...)
}

// archiveImage writes an OCI layout as a tar.
func (b build) archiveImage(ctx context.Context) error {
	images, err := b.images(ctx)
	if err != nil {
		return err
	}
	index, reference := b.index(images), archivedRepository+":"+b.version
	files, err := layoutOf(index, reference)
	if err != nil {
		return err
	}
	manifest, err := dockerManifest(images[0], reference)
	if err != nil {
		return err
	}
	content, err := tarOf(append(files, manifest)...)
	if err != nil {
		return err
	}
	if err := b.save(file{name: "driftmend_" + b.version + "_image.tar", content: content}); err != nil {
		return err
	}
	digest, err := index.Digest()
	if err != nil {
		return err
	}
	return b.sayDigest(reference, digest.String())
}

func layoutOf(index v1.ImageIndex, reference string) (files []file, err error) {
	dir, err := os.MkdirTemp("", "driftmend-layout")
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	_, tag, _ := strings.Cut(reference, ":")
	names := map[string]string{"io.containerd.image.name": reference, "org.opencontainers.image.ref.name": tag}
	named := mutate.IndexAddendum{Add: index, Descriptor: v1.Descriptor{Annotations: names}}
	if _, err := layout.Write(dir, mutate.AppendManifests(empty.Index, named)); err != nil {
		return nil, err
	}
	return readTree(os.DirFS(dir))
}

// dockerManifest serves the loaders that read no OCI index, and so take one platform.
func dockerManifest(image v1.Image, reference string) (file, error) {
	manifest, err := image.Manifest()
	if err != nil {
		return file{}, err
	}
	blob := func(d v1.Descriptor) string { return path.Join("blobs", d.Digest.Algorithm, d.Digest.Hex) }
	content, err := json.Marshal(tarball.Manifest{{
		Config: blob(manifest.Config), Layers: []string{blob(manifest.Layers[0])}, RepoTags: []string{reference},
	}})
	return file{name: "manifest.json", content: content}, err
}

func (b build) sayDigest(reference, digest string) error {
	_, err := fmt.Fprintf(b.report, "%s@%s\n", reference, digest)
	return err
}
