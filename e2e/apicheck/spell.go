package main

import (
	"fmt"
	"go/types"
	"iter"
	"strings"
)

// spell writes a type without what may change freely, which go/types would keep:
// aliases, and the names of parameters and type parameters.
func (l *nameLister) spell(t types.Type) string {
	switch t := types.Unalias(t).(type) {
	case *types.Named:
		return l.named(t)
	case *types.TypeParam:
		return fmt.Sprint("$", t.Index())
	case *types.Pointer:
		return "*" + l.spell(t.Elem())
	case *types.Slice:
		return "[]" + l.spell(t.Elem())
	case *types.Array:
		return fmt.Sprintf("[%d]%s", t.Len(), l.spell(t.Elem()))
	case *types.Map:
		return fmt.Sprintf("map[%s]%s", l.spell(t.Key()), l.spell(t.Elem()))
	case *types.Chan:
		return map[types.ChanDir]string{types.SendRecv: "chan ", types.SendOnly: "chan<- ", types.RecvOnly: "<-chan "}[t.Dir()] + l.spell(t.Elem())
	case *types.Signature:
		return "func" + l.signature(t)
	case *types.Struct:
		return "struct{" + strings.Join(each(t.Fields(), func(f *types.Var) string { return f.Name() + " " + l.spell(f.Type()) }), "; ") + "}"
	case *types.Interface:
		if t.Empty() {
			return "any"
		}
		methods := each(t.Methods(), func(m *types.Func) string { return m.Name() + l.signature(m.Signature()) })
		return "interface{" + strings.Join(append(l.typeSet(t), methods...), "; ") + "}"
	case *types.Union:
		return strings.Join(each(t.Terms(), func(term *types.Term) string {
			if term.Tilde() {
				return "~" + l.spell(term.Type())
			}
			return l.spell(term.Type())
		}), " | ")
	default:
		return t.String()
	}
}

func (l *nameLister) named(t *types.Named) string {
	name := t.Obj().Name()
	if pkg := t.Obj().Pkg(); pkg != nil {
		name = l.packageName(pkg) + "." + name
	}
	if l.owns(t.Obj().Pkg()) {
		l.addType(t.Origin().Obj())
	}
	return name + inBrackets(each(t.TypeArgs().Types(), l.spell))
}

// typeSet returns what restricts an interface apart from its methods.
func (l *nameLister) typeSet(t *types.Interface) (terms []string) {
	for embedded := range t.EmbeddedTypes() {
		if inner, ok := embedded.Underlying().(*types.Interface); !ok || !inner.IsMethodSet() {
			terms = append(terms, l.spell(embedded))
		}
	}
	return terms
}

func (l *nameLister) typeParams(params *types.TypeParamList) string {
	return inBrackets(each(params.TypeParams(), func(p *types.TypeParam) string { return l.spell(p) + " " + l.spell(p.Constraint()) }))
}

func (l *nameLister) signature(s *types.Signature) string {
	spellVar := func(v *types.Var) string { return l.spell(v.Type()) }
	params, results := each(s.Params().Variables(), spellVar), each(s.Results().Variables(), spellVar)
	if last := len(params) - 1; s.Variadic() {
		params[last] = "..." + strings.TrimPrefix(params[last], "[]")
	}
	text := "(" + strings.Join(params, ", ") + ")"
	switch len(results) {
	case 0:
		return text
	case 1:
		return text + " " + results[0]
	default:
		return text + " (" + strings.Join(results, ", ") + ")"
	}
}

func inBrackets(items []string) string {
	if len(items) == 0 {
		return ""
	}
	return "[" + strings.Join(items, ", ") + "]"
}

func each[T any](items iter.Seq[T], spell func(T) string) (spelt []string) {
	for item := range items {
		spelt = append(spelt, spell(item))
	}
	return spelt
}
