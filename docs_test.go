package kubestow_test

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"
)

// files returns the content of each file in the repository that has this suffix.
func files(t *testing.T, suffix string) map[string]string {
	found := map[string]string{}
	err := fs.WalkDir(os.DirFS("."), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || !strings.HasSuffix(name, suffix) {
			return err
		}
		content, err := os.ReadFile(name)
		found[name] = strings.ReplaceAll(string(content), "\r", "")
		return err
	})
	if err != nil || len(found) == 0 {
		t.Fatalf("found %d files: %v", len(found), err)
	}
	return found
}

func squeeze(code string) string { return strings.Join(strings.Fields(code), " ") }

func TestEachSnippetInTheDocsStandsInCodeThatCompiles(t *testing.T) {
	var code strings.Builder
	for _, content := range files(t, ".go") {
		code.WriteString(squeeze(content) + "\n")
	}
	snippet := regexp.MustCompile("(?s)```go\n(.*?)```")
	for name, page := range files(t, ".md") {
		for _, match := range snippet.FindAllStringSubmatch(page, -1) {
			for part := range strings.SplitSeq(match[1], "// ...") {
				if !strings.Contains(code.String(), squeeze(part)) {
					t.Errorf("%s has a snippet that stands in no Go file:\n%s", name, part)
				}
			}
		}
	}
}

func TestEachLinkAndEachTestThatTheDocsNameExists(t *testing.T) {
	var tests strings.Builder
	for _, content := range files(t, "_test.go") {
		tests.WriteString(content)
	}
	code := regexp.MustCompile("(?s)```.*?```|`.*?`")
	link, testName := regexp.MustCompile(`\]\(([^):#]+)[)#]`), regexp.MustCompile("`(Test\\w+)`")
	for name, page := range files(t, ".md") {
		for _, match := range link.FindAllStringSubmatch(code.ReplaceAllString(page, ""), -1) {
			if _, err := os.Stat(path.Join(path.Dir(name), match[1])); err != nil {
				t.Errorf("%s links to %s: %v", name, match[1], err)
			}
		}
		for _, match := range testName.FindAllStringSubmatch(page, -1) {
			if !strings.Contains(tests.String(), "func "+match[1]+"(") {
				t.Errorf("%s names %s, which does not exist", name, match[1])
			}
		}
	}
}
