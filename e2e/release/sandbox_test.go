package release

import (
	"errors"
	"flag"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

var install = flag.Bool("install", false, "run the tests that build a release; make test-install sets this, and the compiler's flags")

// version is the tag in the tests' own repository.
const version = "v0.999.0"

// publish copies the working tree's tracked files into a new repository, and returns
// a shell in it. A clone would lack uncommitted changes, and might be shallow.
func publish(t *testing.T) shell {
	if !*install {
		t.Skip("run make test-install")
	}
	// A hook's or an outer make's variables would point back at the checkout.
	env := slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return strings.HasPrefix(name, "GIT_") || slices.Contains([]string{"MAKEFLAGS", "VERSION", "PLATFORMS"}, name)
	})
	repository := shell{t.TempDir(), env}.with("GOWORK=off",
		"GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL="+filepath.Join(t.TempDir(), "gitconfig"), "GIT_ALLOW_PROTOCOL=file")

	for name := range strings.SplitSeq(strings.TrimSuffix(inCheckout().run(t, "git", "ls-files", "-z"), "\x00"), "\x00") {
		info, err := os.Stat(filepath.Join(checkout, name))
		if errors.Is(err, fs.ErrNotExist) { // Deleted, and not yet staged.
			continue
		}
		check(t, err)
		write(t, filepath.Join(repository.dir, name), read(t, checkout, name), info.Mode())
	}
	repository.run(t, "git", "init", "--quiet")
	repository.run(t, "git", "add", "--force", ".")
	repository.run(t, "git", "-c", "user.name=Test", "-c", "user.email=test@example.com", "commit", "--quiet", "--message=Release")
	repository.run(t, "git", "tag", version)
	return repository
}

// newUser returns a shell in which Go fetches kubestow from the repository, into a
// module cache of its own. The made-up version must not reach the real cache.
func newUser(t *testing.T, repository shell) shell {
	repository.run(t, "git", "config", "--global", "url.file://"+repository.dir+".insteadOf", "https://"+module)

	// The real cache serves what it has, so that little is downloaded again.
	goEnv := func(name string) string { return inCheckout().run(t, "go", "env", name) }
	proxies := []string{"file://" + filepath.Join(goEnv("GOMODCACHE"), "cache", "download")}
	for _, proxy := range strings.FieldsFunc(goEnv("GOPROXY"), func(r rune) bool { return r == ',' || r == '|' }) {
		if proxy != "direct" {
			proxies = append(proxies, proxy)
		}
	}
	return repository.in(t.TempDir()).with(
		"GOMODCACHE="+t.TempDir(),
		"GOFLAGS="+goEnv("GOFLAGS")+" -modcacherw", // Or it could not be removed.
		"GOPROXY="+strings.Join(proxies, ","),
		"GOPRIVATE="+module, "GONOPROXY="+module, "GONOSUMDB="+module,
	)
}
