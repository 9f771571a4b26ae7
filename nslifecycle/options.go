package nslifecycle

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

// An Option configures a [Plugin].
type Option func(*settings)

type settings struct {
	immortal       sets.Set[string]
	requestTimeout time.Duration
	strict         bool
}

// WithImmortal names the namespaces that cannot be deleted, in place of default,
// kube-system and kube-public.
func WithImmortal(namespaces ...string) Option {
	return func(s *settings) { s.immortal = sets.New(namespaces...) }
}

// WithRequestTimeout says how long after its admission a deletion may still take
// effect. Give the API server's --request-timeout, if that is not the default of
// one minute.
func WithRequestTimeout(timeout time.Duration) Option {
	return func(s *settings) { s.requestTimeout = timeout }
}

// WithStrictReads reads the namespace from the server for every create, and leaves
// the cache unused. That covers deletions admitted by another replica, whose marks
// this one cannot see.
func WithStrictReads() Option {
	return func(s *settings) { s.strict = true }
}

func newSettings(options []Option) settings {
	s := settings{
		immortal:       sets.New(metav1.NamespaceDefault, metav1.NamespaceSystem, metav1.NamespacePublic),
		requestTimeout: time.Minute,
	}
	for _, option := range options {
		option(&s)
	}
	return s
}
