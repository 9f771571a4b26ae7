package main

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// version is set in release archives, with -ldflags "-X main.version=v1.2.3".
var version string

type versionInfo struct {
	Version  string `json:"version"`
	ClientGo string `json:"clientGo"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

func buildVersion() versionInfo {
	build, ok := debug.ReadBuildInfo()
	if !ok {
		build = new(debug.BuildInfo)
	}
	info := versionInfo{
		Version: cmp.Or(version, build.Main.Version, "(devel)"), ClientGo: "(unknown)",
		Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH,
	}
	for _, module := range build.Deps {
		if module.Path == "k8s.io/client-go" {
			info.ClientGo = module.Version
		}
	}
	return info
}

func (v versionInfo) String() string {
	return fmt.Sprintf("kubestow %s (client-go %s, %s, %s)\n", v.Version, v.ClientGo, v.Go, v.Platform)
}

func newVersionCommand() *cobra.Command {
	command := &cobra.Command{
		Use:               "version",
		Short:             "Print the version, and that of the client-go it is compared with",
		Example:           "  kubestow version -o json",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	format := addOutputFlag(command)
	command.RunE = func(command *cobra.Command, _ []string) error {
		return format.print(command.OutOrStdout(), buildVersion())
	}
	return command
}
