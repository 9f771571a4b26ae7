package stowcache

import (
	"cmp"
	"errors"
	"fmt"

	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/kubestow/kubestow"
	"github.com/kubestow/kubestow/health"
	"github.com/kubestow/kubestow/internal/engine"
	"github.com/kubestow/kubestow/internal/wire"
)

// New returns a cache that has yet to start. It stands in for [cache.New].
func New(config *rest.Config, options cache.Options) (cache.Cache, error) {
	return NewWith()(config, options)
}

// NewWith returns a [New] that also applies kubestow's own options. The default
// logger is controller-runtime's.
func NewWith(own ...kubestow.Option) cache.NewCacheFunc {
	return func(config *rest.Config, options cache.Options) (cache.Cache, error) {
		settings, err := engine.NewConfig(own)
		if err != nil {
			return nil, err
		}
		c, err := build(config, options, settings)
		if err != nil {
			return nil, fmt.Errorf("stowcache: %w", err)
		}
		return c, nil
	}
}

// Reporter returns the status of a cache that this package made, such as a
// manager's GetCache. Any other cache is an error.
func Reporter(c cache.Cache) (health.Reporter, error) {
	if reporter, ok := c.(health.Reporter); ok {
		return reporter, nil
	}
	return nil, fmt.Errorf("stowcache: a %T reports no status: set NewCache to stowcache.New", c)
}

func build(config *rest.Config, options cache.Options, settings engine.Config) (cache.Cache, error) {
	if config == nil {
		return nil, errors.New("the rest.Config is nil")
	}
	if settings.Log == nil {
		settings.Log = new(log.Log.WithName("cache"))
	}
	if settings.Scheme != nil {
		if options.Scheme != nil && options.Scheme != settings.Scheme {
			return nil, errors.New("WithScheme and Options.Scheme name different schemes: set only the latter")
		}
		options.Scheme = settings.Scheme
	}
	ownsConnections := options.HTTPClient == nil
	if err := fillDefaults(config, &options); err != nil {
		return nil, err
	}
	if options.NewInformer != nil {
		return newCustomCache(config, options, settings)
	}
	client, err := wire.ForConfig(config, options.HTTPClient)
	if err != nil {
		return nil, err
	}
	if settings.Pool != nil {
		settings.Cluster = cmp.Or(settings.Cluster, client.Server())
	}
	watches := engine.New(settings)
	kinds := &kinds{cluster: settings.Cluster, mapper: options.Mapper, client: client, onAnswer: watches.SetUnreached}
	rules, err := newRules(&options, kinds, settings.LimitsNamespaces())
	if err != nil {
		watches.Close()
		return nil, err
	}
	c := &packedCache{
		scheme: options.Scheme, kinds: kinds, rules: rules,
		failOnMissing: options.ReaderFailOnMissingInformer, onWatchError: options.DefaultWatchErrorHandler,
		engine: watches, client: client, ownsConnections: ownsConnections,
		started: make(chan struct{}), informers: map[informerKey]*kindInformer{},
	}
	c.startWatches = c.engine.Hold()
	return c, nil
}

func fillDefaults(config *rest.Config, options *cache.Options) (err error) {
	config = rest.CopyConfig(config)
	if config.UserAgent == "" {
		config.UserAgent = rest.DefaultKubernetesUserAgent()
	}
	if options.Scheme == nil {
		options.Scheme = scheme.Scheme
	}
	if options.HTTPClient == nil {
		if options.HTTPClient, err = rest.HTTPClientFor(config); err != nil {
			return fmt.Errorf("invalid rest.Config: %w", err)
		}
	}
	if options.Mapper == nil && options.NewInformer != nil {
		if options.Mapper, err = apiutil.NewDynamicRESTMapper(config, options.HTTPClient); err != nil {
			return fmt.Errorf("invalid rest.Config: %w", err)
		}
	}
	return nil
}
