package release

import (
	"archive/zip"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// publishStub swaps the command for one that compiles in seconds for any platform.
func publishStub(t *testing.T, source string) shell {
	repository := publish(t)
	command := filepath.Join(repository.dir, "cmd", "kubestow")
	check(t, os.RemoveAll(command))
	write(t, filepath.Join(command, "main.go"), source, 0o644)
	return repository
}

func expectFiles(t *testing.T, folder fs.FS, want ...string) {
	t.Helper()
	var got []string
	check(t, fs.WalkDir(folder, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			got = append(got, name)
		}
		return err
	}))
	if !slices.Equal(want, got) {
		t.Fatalf("want the files %q, got %q", want, got)
	}
}

func TestDistHasAnArchiveAndAChecksumForEachPlatform(t *testing.T) {
	repository := publishStub(t, "package main\nvar version string\nfunc main() { println(version) }\n")
	dist := filepath.Join(repository.dir, "dist")
	write(t, filepath.Join(dist, "kubestow_v1.0.0_linux_amd64.tar.gz"), "from an earlier run", 0o644)
	repository.run(t, "make", "dist", "PLATFORMS=linux/amd64 windows/amd64", "VERSION=v1.2.3-rc.1")

	const linux, windows = "kubestow_v1.2.3-rc.1_linux_amd64", "kubestow_v1.2.3-rc.1_windows_amd64"
	expectFiles(t, os.DirFS(dist), "SHA256SUMS", linux+".tar.gz", windows+".zip")
	var sums strings.Builder
	for _, name := range []string{linux + ".tar.gz", windows + ".zip"} {
		fmt.Fprintf(&sums, "%x  %s\n", sha256.Sum256([]byte(read(t, dist, name))), name)
	}
	if got := read(t, dist, "SHA256SUMS"); got != sums.String() {
		t.Errorf("want the checksums\n%sgot\n%s", &sums, got)
	}

	archive, err := zip.OpenReader(filepath.Join(dist, windows+".zip"))
	check(t, err)
	defer archive.Close()
	expectFiles(t, archive, windows+"/LICENSE", windows+"/README.md", windows+"/kubestow.exe")
	program, err := fs.ReadFile(archive, windows+"/kubestow.exe")
	check(t, err)
	if !strings.HasPrefix(string(program), "MZ") || !strings.Contains(string(program), "v1.2.3-rc.1") {
		t.Error("kubestow.exe is not a Windows program of that version")
	}
}

func TestAFailedDistLeavesNoArchives(t *testing.T) {
	repository := publishStub(t, "package main\nfunc main() {}\n")
	for arguments, want := range map[[2]string]string{
		{"PLATFORMS=linux/amd64 linux/abacus", "VERSION=v1.2.3"}: "linux/abacus",
		{"PLATFORMS=linux/amd64", "VERSION=../v1 2"}:             "VERSION must look like",
	} {
		if _, stderr, err := repository.try(t, "make", "dist", arguments[0], arguments[1]); err == nil || !strings.Contains(stderr, want) {
			t.Errorf("%q: want a failure that says %q, got %v: %s", arguments, want, err, stderr)
		}
		if _, err := os.Stat(filepath.Join(repository.dir, "dist")); err == nil {
			t.Errorf("%q left dist/ behind", arguments)
		}
	}
}
