package decode

import (
	"reflect"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
)

// SizeOf estimates the memory that an API object holds, and counts what it shares
// with others too. Of any other value it counts only the top level, since that may
// be guarded by a lock of its own.
func SizeOf(value any) int {
	if _, ok := value.(runtime.Object); !ok {
		if value == nil {
			return 0
		}
		return sizeOfType(reflect.TypeOf(value))
	}
	// The limits only matter for a value with cycles.
	const maxDepth, maxVisits = 64, 1 << 20
	return (&sizer{visitsLeft: maxVisits}).heldBy(reflect.ValueOf(value), maxDepth)
}

type sizer struct{ visitsLeft int }

// heldBy returns the memory that v points to.
func (s *sizer) heldBy(v reflect.Value, depth int) (size int) {
	if s.visitsLeft--; depth == 0 || s.visitsLeft < 0 {
		return 0
	}
	switch v.Kind() {
	case reflect.String:
		size = v.Len()
	case reflect.Pointer, reflect.Interface:
		if !v.IsNil() && v.Type() != reflect.TypeFor[*time.Location]() {
			size = sizeOfType(v.Elem().Type()) + s.heldBy(v.Elem(), depth-1)
		}
	case reflect.Struct:
		for i := range v.NumField() {
			// Unexported fields are caches and handles, which may lead anywhere.
			if field := v.Field(i); field.CanInterface() {
				size += s.heldBy(field, depth-1)
			}
		}
	case reflect.Slice:
		size = v.Cap() * sizeOfType(v.Type().Elem())
		for i := 0; i < v.Len() && v.Type().Elem().Kind() != reflect.Uint8; i++ {
			size += s.heldBy(v.Index(i), depth-1)
		}
	case reflect.Map:
		size = s.heldByMap(v, depth)
	default:
	}
	return size
}

func (s *sizer) heldByMap(v reflect.Value, depth int) int {
	const header, group = 48, 8
	if v.IsNil() {
		return 0
	}
	size := header
	if v.Len() > 0 {
		size += max(group, v.Len()*3/2) * (sizeOfType(v.Type().Key()) + sizeOfType(v.Type().Elem()) + 1)
	}
	for entries := v.MapRange(); entries.Next(); {
		size += s.heldBy(entries.Key(), depth-1) + s.heldBy(entries.Value(), depth-1)
	}
	return size
}

func sizeOfType(t reflect.Type) int { return int(t.Size()) }
