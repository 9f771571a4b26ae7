package decode

import (
	"reflect"
	"time"
)

// SizeOf estimates the memory that a value holds. What it shares with others is
// counted too, up to a fixed depth.
func SizeOf(value any) int {
	const maxDepth = 64
	return heldBy(reflect.ValueOf(value), maxDepth)
}

// heldBy returns the memory that v points to.
func heldBy(v reflect.Value, depth int) int {
	if depth == 0 {
		return 0
	}
	size := 0
	switch v.Kind() {
	case reflect.String:
		size = v.Len()
	case reflect.Pointer, reflect.Interface:
		if !v.IsNil() && v.Type() != reflect.TypeFor[*time.Location]() {
			size = sizeOfType(v.Elem().Type()) + heldBy(v.Elem(), depth-1)
		}
	case reflect.Struct:
		for i := range v.NumField() {
			// Unexported fields are caches and handles, which may lead anywhere.
			if field := v.Field(i); field.CanInterface() {
				size += heldBy(field, depth-1)
			}
		}
	case reflect.Slice:
		size = v.Cap() * sizeOfType(v.Type().Elem())
		for i := 0; i < v.Len() && v.Type().Elem().Kind() != reflect.Uint8; i++ {
			size += heldBy(v.Index(i), depth-1)
		}
	case reflect.Map:
		size = heldByMap(v, depth)
	default:
	}
	return size
}

func heldByMap(v reflect.Value, depth int) int {
	const header, group = 48, 8
	if v.IsNil() {
		return 0
	}
	size := header
	if v.Len() > 0 {
		size += max(group, v.Len()*3/2) * (sizeOfType(v.Type().Key()) + sizeOfType(v.Type().Elem()) + 1)
	}
	for entries := v.MapRange(); entries.Next(); {
		size += heldBy(entries.Key(), depth-1) + heldBy(entries.Value(), depth-1)
	}
	return size
}

func sizeOfType(t reflect.Type) int { return int(t.Size()) }
