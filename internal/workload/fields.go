package workload

import (
	"encoding/json"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A tree is a JSON object.
type tree = map[string]any

func mustMarshal(value any) []byte {
	text, err := json.Marshal(value)
	if err != nil {
		panic(fmt.Sprintf("workload: a generated %T is not JSON: %v", value, err))
	}
	return text
}

func toTree(value any) tree {
	var t tree
	if err := json.Unmarshal(mustMarshal(value), &t); err != nil {
		panic(fmt.Sprintf("workload: a generated %T is not a JSON object: %v", value, err))
	}
	return t
}

// managedBy returns the entry that the API server records when manager writes
// all of obj but its status.
func managedBy(manager, apiVersion string, at time.Time, obj any) metav1.ManagedFieldsEntry {
	content := toTree(obj)
	delete(content, "apiVersion")
	delete(content, "kind")
	delete(content, "status")
	if metadata, ok := content["metadata"].(tree); ok {
		for _, unmanaged := range []string{"name", "namespace", "uid", "generation", "creationTimestamp"} {
			delete(metadata, unmanaged)
		}
	}
	fields := fieldsOf(content)
	for _, alwaysThere := range []string{"f:metadata", "f:spec"} {
		if section, ok := fields[alwaysThere].(tree); ok {
			delete(section, ".")
		}
	}
	return managedEntry(manager, apiVersion, at, string(mustMarshal(fields)))
}

func managedEntry(manager, apiVersion string, at time.Time, fields string) metav1.ManagedFieldsEntry {
	return metav1.ManagedFieldsEntry{
		Manager:    manager,
		Operation:  metav1.ManagedFieldsOperationUpdate,
		APIVersion: apiVersion,
		Time:       new(metav1.NewTime(at)),
		FieldsType: "FieldsV1",
		FieldsV1:   metav1.NewFieldsV1(fields),
	}
}

// fieldsOf lists the members of an object in the FieldsV1 format.
func fieldsOf(object tree) tree {
	fields := tree{}
	for name, value := range object {
		inner := tree{}
		switch value := value.(type) {
		case tree:
			if !isAtomic(name) {
				inner = fieldsOf(value)
			}
		case []any:
			inner = fieldsOfItems(name, value)
		}
		fields["f:"+name] = withSelf(inner, name != "containers")
	}
	return fields
}

func fieldsOfItems(list string, items []any) tree {
	fields := tree{}
	for _, item := range items {
		object, _ := item.(tree)
		key := tree{}
		for _, name := range mergeKeys(list) {
			if value, ok := object[name]; ok {
				key[name] = value
			}
		}
		if len(key) == 0 || len(key) < len(mergeKeys(list)) {
			return tree{}
		}
		inner := tree{}
		if !isAtomic(list) {
			inner = withSelf(fieldsOf(object), true)
		}
		fields["k:"+string(mustMarshal(key))] = inner
	}
	return fields
}

// withSelf marks a field that has members as being owned itself too.
func withSelf(fields tree, owned bool) tree {
	if owned && len(fields) > 0 {
		fields["."] = tree{}
	}
	return fields
}

// mergeKeys names the fields that identify an item. A list that lacks them is
// owned whole.
func mergeKeys(list string) []string {
	switch list {
	case "containers", "initContainers", "env", "volumes":
		return []string{"name"}
	case "ports":
		return []string{"containerPort", "protocol"}
	case "volumeMounts":
		return []string{"mountPath"}
	case "ownerReferences":
		return []string{"uid"}
	case "conditions", "addresses":
		return []string{"type"}
	default:
		return nil
	}
}

func isAtomic(field string) bool {
	switch field {
	case "ownerReferences", "nodeSelector", "fieldRef", "configMapKeyRef", "secretKeyRef":
		return true
	default:
		return false
	}
}
