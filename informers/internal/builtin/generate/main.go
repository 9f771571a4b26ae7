// Command generate writes the accessors of package builtin into the working folder.
// It learns the groups, versions and kinds from client-go's interfaces.
package main

import (
	"bytes"
	_ "embed"
	"fmt"
	"go/format"
	"log"
	"os"
	"path/filepath"
	"strings"
	"text/template"
)

const filePattern = "*_generated.go"

//go:embed accessors.tmpl
var templates string

func main() {
	if err := write(); err != nil {
		log.Fatal(err)
	}
}

func write() error {
	files, err := generate()
	if err != nil {
		return err
	}
	stale, err := filepath.Glob(filePattern)
	if err != nil {
		return err
	}
	for _, name := range stale {
		if err := os.Remove(name); err != nil {
			return err
		}
	}
	for name, source := range files {
		if err := os.WriteFile(name, source, 0o644); err != nil {
			return err
		}
	}
	return nil
}

// generate returns the content of each file by its name.
func generate() (map[string][]byte, error) {
	groups, err := readGroups()
	if err != nil {
		return nil, err
	}
	parsed, err := template.New("").Funcs(template.FuncMap{"lower": strings.ToLower}).Parse(templates)
	if err != nil {
		return nil, err
	}
	files := map[string][]byte{}
	render := func(file, template string, data any) error {
		var source bytes.Buffer
		err := parsed.ExecuteTemplate(&source, template, data)
		if err == nil {
			files[strings.Replace(filePattern, "*", file, 1)], err = format.Source(source.Bytes())
		}
		if err != nil {
			return fmt.Errorf("generating %s: %w", file, err)
		}
		return nil
	}
	for _, g := range groups {
		if err := render(strings.ToLower(g.Method), "group", g); err != nil {
			return nil, err
		}
	}
	return files, render("lookup", "lookup", groups)
}
