package pack

import (
	"slices"
	"weak"
)

// maxTemplates bounds the search for a root. Past it, the template that has gone
// unused the longest is forgotten.
const maxTemplates = 512

// A template stands for a kind of content. It has a root once it is worth one.
type template struct {
	sketch sketch
	root   weak.Pointer[base]
}

// roots finds the plain base that is most like an object. The most recently used
// template comes last.
type roots struct{ templates []template }

// nearest returns the best root for an object of this sketch and size, or nil.
// It also reports whether the object is much more like an earlier one that got
// no root: then their template recurs, and deserves one.
func (r *roots) nearest(s *sketch, size int) (root *base, recurs bool) {
	var rootAt, rootLikeness, strayAt, strayLikeness int
	for i := range r.templates {
		t := &r.templates[i]
		likeness := s.likeness(&t.sketch)
		if likeness <= rootLikeness {
			continue
		}
		// A small object must not keep a far larger base alive.
		if b := t.root.Value(); b != nil && len(b.delta) <= 4*size {
			root, rootAt, rootLikeness = b, i, likeness
		} else if likeness > strayLikeness {
			strayAt, strayLikeness = i, likeness
		}
	}
	if 2*(sketchBuckets-strayLikeness) < sketchBuckets-rootLikeness {
		r.templates = slices.Delete(r.templates, strayAt, strayAt+1)
		return root, true
	}
	if root != nil {
		used := r.templates[rootAt]
		r.templates = append(slices.Delete(r.templates, rootAt, rootAt+1), used)
	}
	return root, false
}

// remember records a template, with its root if it has one.
func (r *roots) remember(s *sketch, root *base) {
	if len(r.templates) == maxTemplates {
		r.templates = slices.Delete(r.templates, 0, 1)
	}
	r.templates = append(r.templates, template{*s, weak.Make(root)})
}

func (r *roots) has(root weak.Pointer[base]) bool {
	return slices.ContainsFunc(r.templates, func(t template) bool { return t.root == root })
}
