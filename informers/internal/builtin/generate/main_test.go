package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestGeneratedFilesAreUpToDate(t *testing.T) {
	want, err := generate()
	if err != nil {
		t.Fatal(err)
	}
	paths, err := filepath.Glob(filepath.Join("..", filePattern))
	if err != nil || len(paths) != len(want) {
		t.Fatalf("found %d generated files (%v), want %d: run go generate ./informers/...", len(paths), err, len(want))
	}
	for _, path := range paths {
		got, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		if strings.ReplaceAll(string(got), "\r\n", "\n") != string(want[filepath.Base(path)]) {
			t.Errorf("%s is out of date: run go generate ./informers/...", path)
		}
	}
}
