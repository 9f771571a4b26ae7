// Package fielddiff names the fields in which two objects differ.
package fielddiff

import (
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// A Difference is one field that was added, changed or removed.
type Difference struct {
	// Path is as in spec.containers[0].image, or metadata.labels["a.b/c"]. It is
	// safe to print.
	Path string
	// Old and New are JSON values, and nil where the field is absent.
	Old, New any
}

// Diff compares two unstructured objects, and returns their differences in order.
func Diff(before, after map[string]any) []Difference {
	return appendDiff(nil, "", before, after)
}

func appendDiff(found []Difference, path string, before, after any) []Difference {
	oldMap, wasMap := before.(map[string]any)
	newMap, isMap := after.(map[string]any)
	oldList, wasList := before.([]any)
	newList, isList := after.([]any)
	switch {
	case (wasMap || before == nil) && (isMap || after == nil) && len(oldMap)+len(newMap) > 0:
		keys := slices.AppendSeq(slices.Collect(maps.Keys(oldMap)), maps.Keys(newMap))
		slices.Sort(keys)
		for _, key := range slices.Compact(keys) {
			found = appendDiff(found, join(path, key), oldMap[key], newMap[key])
		}
	case wasList && isList:
		for i := range max(len(oldList), len(newList)) {
			found = appendDiff(found, path+"["+strconv.Itoa(i)+"]", at(oldList, i), at(newList, i))
		}
	case !reflect.DeepEqual(before, after):
		found = append(found, Difference{path, before, after})
	}
	return found
}

func at(list []any, i int) any {
	if i < len(list) {
		return list[i]
	}
	return nil
}

func join(path, key string) string {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_"
	switch {
	case key == "" || strings.Trim(key, plain) != "":
		return path + "[" + strconv.Quote(key) + "]"
	case path == "":
		return key
	default:
		return path + "." + key
	}
}
