package dump

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// A yamlReader reads one document at a time.
type yamlReader struct {
	*text
	each visitor

	documentStart int64
	lastLine      int   // The last that the parser was given.
	failure       error // Why the parser got no more. It keeps only the words.
	aliased       int64 // The bytes that aliases have added.
	aliasedBefore int64 // Those before the present object.
}

func (r *yamlReader) read() error {
	decoder, isEmpty := yaml.NewDecoder(r), true
	for {
		r.documentStart = r.offset
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case r.failure != nil:
			return r.failure
		case errors.Is(err, io.EOF) && isEmpty:
			return r.at.fail(errors.New("the file is empty"))
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return r.syntaxError(err)
		}
		if root := document.Content[0]; root.ShortTag() != "!!null" {
			isEmpty = false
			if err := r.readDocument(root); err != nil {
				return err
			}
		}
	}
}

// Read gives the parser a line at a time, which places the errors that it does not.
func (r *yamlReader) Read(buffer []byte) (int, error) {
	if r.offset-r.documentStart > MaxHeld {
		r.failure = place{line: r.at.line}.fail(fmt.Errorf("a YAML document is larger than %d MiB (use kubectl get -o json, whose lists have no limit)", MaxHeld>>20))
		return 0, r.failure
	}
	if r.at.column == 1 { // Files that were joined each bring their own mark.
		_, _ = r.skip(byteOrderMark) // The peek below meets any error again.
	}
	if _, r.failure = r.peek(1); r.failure != nil {
		return 0, r.failure
	}
	line := r.window[:min(len(r.window), len(buffer))]
	if len(line) == 0 {
		return 0, io.EOF
	}
	if end := bytes.IndexByte(line, '\n'); end >= 0 {
		line = line[:end+1]
	}
	r.lastLine = r.at.line
	r.drop(copy(buffer, line))
	return len(line), nil
}

var parserMessage = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)$`)

func (r *yamlReader) syntaxError(err error) error {
	parts := parserMessage.FindStringSubmatch(err.Error())
	at, problem := place{line: r.lastLine}, parts[2]
	switch {
	case strings.HasPrefix(problem, "exceeded max depth"):
		return at.fail(errTooDeep)
	case strings.HasPrefix(problem, "unknown anchor"): // The only message that quotes the file.
		problem = "an alias here or just above has no anchor (put a value that starts with * in quotes)"
	}
	if from, _ := strconv.Atoi(parts[1]); from > 0 && from < at.line {
		problem += fmt.Sprintf(" (look from line %d on)", from)
	}
	return at.fail(errors.New("malformed YAML: " + problem))
}

// readDocument reads an object, a list, or a sequence of objects.
func (r *yamlReader) readDocument(root *yaml.Node) error {
	items, list := root, map[string]any(nil)
	if root.Kind != yaml.SequenceNode {
		items = cutItems(root)
		value, err := r.convertObject(root)
		if err != nil {
			return err
		}
		if items == nil {
			return r.each.visit(value, nil, placeOf(root))
		}
		list, _ = value.(map[string]any)
	}
	for _, node := range items.Content {
		item, err := r.convertObject(node)
		if err == nil {
			err = r.each.visit(item, list, placeOf(node))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// cutItems takes a list's items out of it, so that they are converted one by one.
func cutItems(root *yaml.Node) (items *yaml.Node) {
	for i := 0; root.Kind == yaml.MappingNode && i < len(root.Content); i += 2 {
		if root.Content[i].Value == "items" && root.Content[i+1].Kind == yaml.SequenceNode {
			items, root.Content[i+1] = root.Content[i+1], &yaml.Node{Kind: yaml.SequenceNode}
			return items
		}
	}
	return nil
}

func placeOf(node *yaml.Node) place { return place{line: node.Line} }
