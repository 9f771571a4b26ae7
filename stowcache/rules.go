package stowcache

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
)

// rules hold the part of cache.Options that says what to cache, and how.
type rules struct {
	defaults   cache.Config
	namespaces map[string]cache.Config
	byKind     map[schema.GroupVersionKind]kindRule
}

type kindRule struct {
	cache.Config
	namespaces map[string]cache.Config // Nil takes the default ones. Empty is all.
}

// newRules copies and checks the options. With followsNamespaces set, kubestow's
// own options choose the namespaces.
func newRules(options *cache.Options, kinds *kinds, followsNamespaces bool) (*rules, error) {
	r := &rules{
		defaults: cache.Config{
			LabelSelector: options.DefaultLabelSelector, FieldSelector: options.DefaultFieldSelector,
			Transform: options.DefaultTransform, UnsafeDisableDeepCopy: options.DefaultUnsafeDisableDeepCopy,
			EnableWatchBookmarks: options.DefaultEnableWatchBookmarks, SyncPeriod: options.SyncPeriod,
		},
		namespaces: maps.Clone(options.DefaultNamespaces),
		byKind:     map[schema.GroupVersionKind]kindRule{},
	}
	if followsNamespaces && len(r.namespaces) > 0 {
		return nil, errors.New("give either DefaultNamespaces or kubestow's own choice of namespaces, not both")
	}
	if err := checkSelectors(r.defaults, r.namespaces); err != nil {
		return nil, err
	}
	for object, by := range options.ByObject {
		if err := r.add(options.Scheme, kinds, object, by, followsNamespaces); err != nil {
			return nil, fmt.Errorf("ByObject for %T: %w", object, err)
		}
	}
	return r, nil
}

func (r *rules) add(scheme *runtime.Scheme, kinds *kinds, object client.Object, by cache.ByObject, followsNamespaces bool) error {
	kind, err := apiutil.GVKForObject(object, scheme)
	if err != nil {
		return err
	}
	if _, repeated := r.byKind[kind]; repeated {
		return fmt.Errorf("there is another entry for %s", kind)
	}
	if _, hasRest := by.Namespaces[cache.AllNamespaces]; followsNamespaces && hasRest && len(by.Namespaces) > 1 {
		return errors.New("AllNamespaces beside named ones cannot follow kubestow's own choice of namespaces")
	}
	rule := kindRule{namespaces: maps.Clone(by.Namespaces), Config: cache.Config{
		LabelSelector: by.Label, FieldSelector: by.Field, Transform: by.Transform,
		UnsafeDisableDeepCopy: by.UnsafeDisableDeepCopy, EnableWatchBookmarks: by.EnableWatchBookmarks, SyncPeriod: by.SyncPeriod,
	}}
	if err := checkSelectors(rule.Config, rule.namespaces); err != nil {
		return err
	}
	r.byKind[kind] = rule
	if rule.namespaces == nil {
		return nil
	}
	found, err := kinds.find(context.Background(), kind)
	if meta.IsNoMatchError(err) {
		return nil // A missing CRD must not stop the rest. Its rule is checked on first use.
	}
	if err == nil {
		_, err = r.scopeOf(kind, !found.ClusterScoped)
	}
	return err
}

// checkSelectors refuses those that match nothing, which read as "everything" in a request.
func checkSelectors(general cache.Config, namespaces map[string]cache.Config) error {
	for _, config := range append(slices.Collect(maps.Values(namespaces)), general) {
		if s := config.LabelSelector; s != nil && labels.MatchesNothing(s) {
			return errors.New("labels.Nothing cannot be sent to a server")
		}
		if s := config.FieldSelector; s != nil && !s.Empty() && s.String() == "" {
			return errors.New("fields.Nothing cannot be sent to a server")
		}
	}
	return nil
}

// scopeOf applies the precedence: ByObject's namespace, ByObject, the default
// namespace, and the defaults.
func (r *rules) scopeOf(kind schema.GroupVersionKind, namespaced bool) (scope, error) {
	rule := r.byKind[kind]
	if !namespaced && rule.namespaces != nil {
		return nil, fmt.Errorf("%s is not namespaced, but its ByObject.Namespaces setting is not nil", kind.Kind)
	}
	namespaces := rule.namespaces
	if namespaced && namespaces == nil {
		// Upstream copies these into the ByObject, so here they outrank its own fields.
		namespaces = r.namespaces
	}
	if len(namespaces) == 0 {
		return scope{cache.AllNamespaces: firstSet(rule.Config, r.defaults)}, nil
	}
	s := make(scope, len(namespaces))
	for name, config := range namespaces {
		s[name] = firstSet(config, rule.Config, r.namespaces[name], r.defaults)
	}
	return s, nil
}

// firstSet takes each field from the first config that sets it.
func firstSet(configs ...cache.Config) (merged cache.Config) {
	for _, config := range slices.Backward(configs) {
		if config.LabelSelector != nil {
			merged.LabelSelector = config.LabelSelector
		}
		if config.FieldSelector != nil {
			merged.FieldSelector = config.FieldSelector
		}
		if config.Transform != nil {
			merged.Transform = config.Transform
		}
		merged.UnsafeDisableDeepCopy = cmp.Or(config.UnsafeDisableDeepCopy, merged.UnsafeDisableDeepCopy)
		merged.EnableWatchBookmarks = cmp.Or(config.EnableWatchBookmarks, merged.EnableWatchBookmarks)
		merged.SyncPeriod = cmp.Or(config.SyncPeriod, merged.SyncPeriod)
	}
	return merged
}
