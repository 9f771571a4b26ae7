package dump

import (
	"cmp"
	"errors"
	"fmt"
	"math"

	"go.yaml.in/yaml/v3"
)

var errAliases = fmt.Errorf("aliases expand past their limit, which is %d MiB plus %d times the file, and %d MiB in one object",
	AliasAllowance>>20, AliasFactor, MaxHeld>>20)

// convertObject is convert for the top of an object.
func (r *yamlReader) convertObject(node *yaml.Node) (any, error) {
	r.aliasedBefore = r.aliased
	return r.convert(node, 0, nil)
}

// convert returns a node as the JSON value that kubectl would make of it. If the
// node was reached through aliases, alias is the first of them.
func (r *yamlReader) convert(node *yaml.Node, depth int, alias *yaml.Node) (any, error) {
	if err := r.charge(node, alias); err != nil {
		return nil, err
	}
	switch {
	case node.Kind == yaml.AliasNode:
		return r.convert(node.Alias, depth, cmp.Or(alias, node))
	case node.Kind == yaml.ScalarNode:
		return convertScalar(node)
	case depth == MaxDepth:
		return nil, placeOf(node).fail(errTooDeep)
	case node.Kind == yaml.MappingNode:
		return r.convertMapping(node, depth+1, alias)
	}
	values := make([]any, len(node.Content))
	for i, child := range node.Content {
		var err error
		if values[i], err = r.convert(child, depth+1, alias); err != nil {
			return nil, err
		}
	}
	return values, nil
}

// charge counts a node that an alias repeats against the limit.
func (r *yamlReader) charge(node, alias *yaml.Node) error {
	const punctuation = 4
	if alias == nil {
		return nil
	}
	if r.aliased += int64(len(node.Value) + punctuation); r.aliased > min(AliasAllowance+AliasFactor*r.offset, r.aliasedBefore+MaxHeld) {
		return placeOf(alias).fail(errAliases)
	}
	return nil
}

func (r *yamlReader) convertMapping(node *yaml.Node, depth int, alias *yaml.Node) (map[string]any, error) {
	members := make(map[string]any, len(node.Content)/2)
	var merged []any
	for i := 0; i < len(node.Content); i += 2 {
		key := cmp.Or(node.Content[i].Alias, node.Content[i])
		keyAlias := alias
		if key != node.Content[i] {
			keyAlias = node.Content[i]
		}
		if err := r.charge(key, keyAlias); err != nil {
			return nil, err
		}
		value, err := r.convert(node.Content[i+1], depth, alias)
		if err != nil {
			return nil, err
		}
		_, repeated := members[key.Value]
		several, isSeveral := value.([]any)
		switch {
		case key.Kind != yaml.ScalarNode:
			return nil, placeOf(key).fail(errors.New("the key is not text (is this a template that has yet to be rendered?)"))
		case key.Tag == "!!merge" && isSeveral:
			merged = append(merged, several...)
		case key.Tag == "!!merge":
			merged = append(merged, value)
		case repeated:
			return nil, placeOf(key).fail(errors.New("the key is given twice (is a --- missing above it?)"))
		default:
			members[key.Value] = value
		}
	}
	for _, value := range merged {
		defaults, ok := value.(map[string]any)
		if !ok {
			return nil, placeOf(node).fail(errors.New("only mappings can be merged with <<"))
		}
		for key, value := range defaults {
			if _, given := members[key]; !given {
				members[key] = value
			}
		}
	}
	return members, nil
}

func convertScalar(node *yaml.Node) (any, error) {
	if node.Style == 0 { // Kubernetes reads YAML 1.1, which has more ways to write a boolean.
		switch node.Value {
		case "y", "Y", "yes", "Yes", "YES", "on", "On", "ON":
			return true, nil
		case "n", "N", "no", "No", "NO", "off", "Off", "OFF":
			return false, nil
		}
	}
	switch node.ShortTag() {
	case "!!null", "!!bool", "!!int", "!!float", "!!binary":
	default:
		return node.Value, nil
	}
	var value any
	if node.Decode(&value) != nil {
		return nil, placeOf(node).fail(errors.New("the value does not fit its tag"))
	}
	switch number := value.(type) {
	case int:
		return int64(number), nil
	case uint64:
		return float64(number), nil
	case float64:
		if math.IsInf(number, 0) || math.IsNaN(number) {
			return nil, placeOf(node).fail(errors.New("the number is not finite"))
		}
	}
	return value, nil
}
