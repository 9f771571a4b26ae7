// Package naming names the event handlers of controller-runtime's controllers.
package naming

import (
	"reflect"
	"strings"

	"k8s.io/client-go/tools/cache"

	"github.com/kubestow/kubestow/internal/callsite"
)

// Of names a handler that is being added, and reports whether the name leads to the
// program's own code. The name is empty for one that is best named by who adds it.
//
// A controller adds its handlers from a goroutine of controller-runtime's, and they are all
// of one type. Only their private fields tell them apart. Where a later release has other
// fields, the name is merely less helpful.
func Of(handler cache.ResourceEventHandler) (name string, known bool) {
	inner := fieldAt(reflect.ValueOf(handler), "handler")
	if !inner.IsValid() {
		return "", false
	}
	var parts []string
	if labels := fieldAt(reflect.ValueOf(handler), "queue", "metrics", "depthWithPriority", "lvs"); labels.Kind() == reflect.Slice && labels.Len() > 0 {
		parts = append(parts, "the controller "+labels.Index(0).String())
	}
	for _, field := range [...]string{"toRequests", "CreateFunc", "UpdateFunc", "DeleteFunc"} {
		if f := fieldAt(inner, field); f.Kind() == reflect.Func {
			if site, ok := callsite.OfFunc(f.Pointer()); ok {
				parts = append(parts, site)
				break
			}
		}
	}
	if len(parts) == 0 {
		if _, inProgram := callsite.FindInProgram(); inProgram {
			return "", false
		}
		name, _, _ = strings.Cut(inner.Type().String(), "[") // Without its type arguments.
		return name, false
	}
	return strings.Join(parts, " at "), true
}

// fieldAt follows a path of fields through pointers and interfaces. It returns the zero
// Value where there is no such path.
func fieldAt(v reflect.Value, path ...string) reflect.Value {
	for v.Kind() == reflect.Pointer || v.Kind() == reflect.Interface {
		v = v.Elem()
	}
	switch {
	case len(path) == 0:
		return v
	case v.Kind() != reflect.Struct:
		return reflect.Value{}
	}
	field, ok := v.Type().FieldByName(path[0])
	if !ok || len(field.Index) > 1 { // A promoted one may lie behind a nil pointer.
		return reflect.Value{}
	}
	return fieldAt(v.Field(field.Index[0]), path[1:]...)
}
