package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/google/go-containerregistry/pkg/name"
)

// A signer is what cosign signs with: the path or KMS address of a key, or keyless.
type signer string

// keyless signs with the identity of the CI job, and records that in Sigstore's public log.
const keyless = "keyless"

func (s signer) flags() []string {
	if s == keyless {
		return []string{"--yes"}
	}
	// Without the last two, cosign would contact Sigstore and make a private release public knowledge.
	return []string{"--yes", "--key", string(s), "--use-signing-config=false", "--tlog-upload=false"}
}

var pushedDigest = regexp.MustCompile(`(?m)^Digest: (sha256:[0-9a-f]{64})$`)

// publish writes a signed release, and then pushes and signs its image and its
// chart. In that order, a failed build or a wrong key publishes nothing.
func (b build) publish(ctx context.Context, repository string, with signer) error {
	if repository == "" {
		return errors.New("set PUSH to the image's repository, such as registry.example.com/driftmend")
	}
	target, err := parseRepository(repository)
	if err != nil {
		return err
	}
	if with == "" {
		return fmt.Errorf("set SIGN_WITH to a cosign key, or to %s in a CI job that has an OIDC identity", keyless)
	}
	forImage := b
	forImage.platforms = imagePlatforms
	if len(b.platforms) > 0 {
		forImage.platforms = slices.DeleteFunc(slices.Clone(b.platforms), func(p platform) bool { return p.os != "linux" })
	}
	if len(forImage.platforms) == 0 {
		return fmt.Errorf("the image needs a linux platform, and %s has none", &b.platforms)
	}
	if err := needTools(append(slices.Clone(releaseTools), "cosign")...); err != nil {
		return err
	}

	if err := b.signedRelease(ctx, target, with); err != nil {
		return err
	}
	image, err := forImage.pushImage(ctx, target)
	if err != nil {
		return err
	}
	// Each platform's image is signed too, for those who pin or mirror only one.
	if err := b.cosign(ctx, with, "sign", "--recursive", image.String()); err != nil {
		return err
	}
	chart, err := b.pushChart(ctx, target)
	if err != nil {
		return err
	}
	return b.cosign(ctx, with, "sign", chart.String())
}

func (b build) cosign(ctx context.Context, with signer, command string, args ...string) error {
	_, err := b.execute(ctx, nil, "cosign", slices.Concat([]string{command}, with.flags(), args)...)
	return err
}

// signedRelease signs the checksums, which cover every file but the krew manifest, and the manifest.
// GoReleaser's signs section cannot: it runs before the manifest is written, and before the chart's checksum is added.
func (b build) signedRelease(ctx context.Context, imageRepository name.Repository, with signer) error {
	files, err := b.releaseFiles(ctx, imageRepository.String())
	if err != nil {
		return err
	}
	var signatures []file
	for _, f := range files {
		if f.name != checksumsFile && f.name != b.krewName() {
			continue
		}
		signature, err := b.signFile(ctx, f, with)
		if err != nil {
			return err
		}
		signatures = append(signatures, signature)
	}
	return b.save(append(files, signatures...)...)
}

func (b build) signFile(ctx context.Context, f file, with signer) (signature file, err error) {
	dir, err := os.MkdirTemp("", "driftmend-sign")
	if err != nil {
		return file{}, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	signature.name = f.name + ".sigstore.json"
	path, bundle := filepath.Join(dir, f.name), filepath.Join(dir, signature.name)
	if err := os.WriteFile(path, f.content, 0o644); err != nil {
		return file{}, err
	}
	if err := b.cosign(ctx, with, "sign-blob", "--bundle", bundle, path); err != nil {
		return file{}, err
	}
	signature.content, err = os.ReadFile(bundle)
	return signature, err
}

// pushChart pushes the saved chart to charts/driftmend below the image's repository.
func (b build) pushChart(ctx context.Context, imageRepository name.Repository) (name.Digest, error) {
	path, err := filepath.Abs(filepath.Join(b.dir, b.chartName()))
	if err != nil {
		return name.Digest{}, err
	}
	args := []string{"push", path, "oci://" + imageRepository.String() + "/charts"}
	// The image's client and cosign speak plain HTTP to a registry on this machine. Helm must be told to.
	host := (&url.URL{Host: imageRepository.RegistryStr()}).Hostname()
	if host == "localhost" || net.ParseIP(host).IsLoopback() {
		args = append(args, "--plain-http")
	}
	output, err := b.execute(ctx, nil, "helm", args...)
	if err != nil {
		return name.Digest{}, err
	}
	digest := pushedDigest.FindStringSubmatch(output)
	if digest == nil {
		return name.Digest{}, fmt.Errorf("helm push printed no digest, so the chart cannot be signed:\n%s", output)
	}
	repository := imageRepository.Repo(imageRepository.RepositoryStr(), "charts", "driftmend")
	return repository.Digest(digest[1]), b.sayDigest(repository.Tag(b.version).String(), digest[1])
}
