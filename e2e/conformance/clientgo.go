package main

import (
	"bytes"
	"context"
	_ "embed"
	"go/ast"
	"go/format"
	"go/parser"
	"go/token"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

//go:embed clientgo_shim.go.txt
var clientGoShim []byte

func clientGoSuite() suite {
	exceptions := map[string]string{
		"TestResyncCheckPeriod":            "It reads the private periods of client-go's listeners.",
		"TestListenerResyncPeriodsDelayed": "It needs a private hook to delay client-go's processor.",
	}
	return suite{
		name: "client-go", expected: 24, exceptions: exceptions,
		run: func(ctx context.Context, folder string) ([]outcome, error) {
			if err := copyClientGoTests(ctx, folder, exceptions); err != nil {
				return nil, err
			}
			return goTest(ctx, folder, "-timeout=4m")
		},
	}
}

func copyClientGoTests(ctx context.Context, folder string, exceptions map[string]string) error {
	module, err := moduleFolder(ctx, "k8s.io/client-go")
	if err != nil {
		return err
	}
	isLeftOut := func(function string) bool {
		_, excepted := exceptions[function]
		return excepted || bytes.Contains(clientGoShim, []byte("\nfunc "+function+"("))
	}
	for _, name := range []string{"shared_informer_test.go", "index_test.go", "util_test.go", "main_test.go"} {
		source, err := os.ReadFile(filepath.Join(module, "tools", "cache", name))
		if err != nil {
			return err
		}
		if source, err = withoutFunctions(swapClientGoConstructors(source), isLeftOut); err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(folder, name), source, 0o600); err != nil {
			return err
		}
	}
	return os.WriteFile(filepath.Join(folder, "shim_test.go"), clientGoShim, 0o600)
}

// swapClientGoConstructors moves a test out of client-go's package and onto ours.
func swapClientGoConstructors(source []byte) []byte {
	for _, swap := range [][2]string{
		{`(?m)^package cache$`, `package conformance; import . "k8s.io/client-go/tools/cache"`},
		{`\z`, "\nvar _ Store\n"}, // Not every file uses that import.
		{`\bNew(SharedInformer|Indexer)\(`, "newStow$1("},
		{`\.\(\*sharedIndexInformer\)`, ""},
		// One test gives the informer a fake clock. It holds on the real one too.
		{`(?m)^\s*informer(\.processor)?\.clock = clock$`, ""},
	} {
		source = regexp.MustCompile(swap[0]).ReplaceAll(source, []byte(swap[1]))
	}
	return source
}

// withoutFunctions drops functions, and then the imports that only they used.
func withoutFunctions(source []byte, isLeftOut func(name string) bool) ([]byte, error) {
	files := token.NewFileSet()
	file, err := parser.ParseFile(files, "", source, parser.SkipObjectResolution)
	if err != nil {
		return nil, err
	}
	file.Decls = slices.DeleteFunc(file.Decls, func(declaration ast.Decl) bool {
		function, ok := declaration.(*ast.FuncDecl)
		return ok && isLeftOut(function.Name.Name)
	})
	used := map[string]bool{".": true}
	for node := range ast.Preorder(file) {
		if selector, ok := node.(*ast.SelectorExpr); ok {
			if name, ok := selector.X.(*ast.Ident); ok {
				used[name.Name] = true
			}
		}
	}
	for _, spec := range file.Imports {
		name := path.Base(strings.TrimSuffix(strings.Trim(spec.Path.Value, `"`), "/v2"))
		if spec.Name != nil {
			name = spec.Name.Name
		}
		if !used[name] {
			spec.Name = ast.NewIdent("_")
		}
	}
	var rewritten bytes.Buffer
	err = format.Node(&rewritten, files, file)
	return rewritten.Bytes(), err
}
