package informers_test

import (
	"os"
	"regexp"
	"strings"
	"testing"
)

func TestTheMigrationPageQuotesTheExamples(t *testing.T) {
	words := func(path string) string {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		return strings.Join(strings.Fields(string(text)), " ")
	}
	examples := words("example_test.go")
	snippets := regexp.MustCompile("```go (.*?) ```").FindAllStringSubmatch(words("../docs/migrating-client-go.md"), -1)
	if len(snippets) == 0 {
		t.Fatal("the page has no Go snippets")
	}
	for _, snippet := range snippets {
		if !strings.Contains(examples, snippet[1]) {
			t.Errorf("no example has %s", snippet[1])
		}
	}
}
