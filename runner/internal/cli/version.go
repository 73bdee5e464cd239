package cli

import (
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/urfave/cli/v2"
)

// version is set by the linker in a release.
var version string

// Version returns the release, else the module's version, else "devel".
func Version() string {
	if version != "" {
		return version
	}
	info, known := debug.ReadBuildInfo()
	if known && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}

func userAgent() string {
	return fmt.Sprintf("driftmend/%s (%s/%s)", Version(), runtime.GOOS, runtime.GOARCH)
}

func versionCommand() *cli.Command {
	return &cli.Command{
		Name:  "version",
		Usage: "print the version",
		Flags: withCommon(nil),
		Action: func(c *cli.Context) error {
			_, err := fmt.Fprintf(c.App.Writer, "driftmend %s (%s, %s/%s)\n",
				Version(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
			return exitUnknown(err)
		},
	}
}
