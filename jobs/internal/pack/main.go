// Command pack builds and publishes driftmend's releases. It builds the image
// itself, with no Docker daemon, and leaves the rest to GoReleaser, Helm and cosign.
//
// Run it from the repository's root, as pack image, pack release or pack publish.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"regexp"
)

// A version is SemVer, for the chart, with no build metadata, for the image's tag.
var validVersion = regexp.MustCompile(`^(0|[1-9]\d*)(\.(0|[1-9]\d*)){2}(-[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*)?$`)

const downloadURLUsage = "the `URL` of the directory that will serve the archives, for the krew manifest"

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, ".", os.Args[1:], os.Stdout)
	stop()
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "pack:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, root string, args []string, report io.Writer) error {
	if len(args) == 0 {
		return errors.New("expected a command: image, release or publish")
	}
	b := build{root: root, report: report}
	flags := flag.NewFlagSet(args[0], flag.ContinueOnError)
	flags.StringVar(&b.version, "version", "", "the `version` to stamp (default: the chart's appVersion)")
	flags.StringVar(&b.dir, "dir", "dist", "the `directory` to write to")
	flags.BoolVar(&b.trimpath, "trimpath", true, "leave out this machine's paths; false shares the build cache of go test")

	var repository, signWith string
	var command func() error
	switch args[0] {
	case "image":
		b.platforms = imagePlatforms
		flags.StringVar(&repository, "push", "",
			"push to this `repository`, such as registry.example.com/driftmend, and write no archive")
		command = func() error { return b.image(ctx, repository) }
	case "release":
		flags.Func("download-url", downloadURLUsage, b.setDownloadURL)
		command = func() error { return b.release(ctx) }
	case "publish":
		flags.Func("download-url", downloadURLUsage, b.setDownloadURL)
		flags.StringVar(&repository, "push", "", "the image's `repository`; the chart goes to charts/driftmend below it")
		flags.StringVar(&signWith, "sign-with", "", "a cosign `key`, or "+keyless)
		command = func() error { return b.publish(ctx, repository, signer(signWith)) }
	default:
		return fmt.Errorf("unknown command %q: expected image, release or publish", args[0])
	}
	flags.Var(&b.platforms, "platforms", "a comma-separated `list` of OS/ARCH")
	if err := flags.Parse(args[1:]); err != nil {
		return err
	}
	if flags.NArg() > 0 {
		return fmt.Errorf("%s takes no arguments, and got %q", args[0], flags.Arg(0))
	}

	if b.version == "" {
		var err error
		b.version, err = appVersion(root)
		if err != nil {
			return err
		}
	}
	if !validVersion.MatchString(b.version) {
		return fmt.Errorf("the version %q is not of the form 1.2.3 or 1.2.3-rc.1", b.version)
	}
	if err := b.checkPlatforms(ctx); err != nil {
		return err
	}
	return command()
}
