package simulation

import (
	"context"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"

	"github.com/kubestow/kubestow"
	"github.com/kubestow/kubestow/stowtest"
)

const (
	steps = 40
	// healingTime is how long the cache has to recover once the faults are over.
	healingTime = 30 * time.Second
)

// A subject is the program's side of a run.
type subject interface {
	read()
	readAtRest()
	join(pace)
	leave()
	changeNamespaces()
	// settle ends the faults, and reads once the cache should have recovered.
	settle()
}

// A run is one cache of the native API on one cluster.
type run[T any, P kubestow.ObjectPointer[T]] struct {
	*cluster
	cache     *kubestow.Cache
	mirror    *kubestow.Mirror[T]
	stop      context.CancelFunc
	choice    *namespaceChoice
	synced    bool
	snapshots map[int]*kubestow.Snapshot[T] // By the index of their read.
}

// newCluster must be called in a synctest bubble. The caller closes its server.
func newCluster(t *testing.T, seed uint64) *cluster {
	c := &cluster{
		t: t, random: rand.New(rand.NewPCG(seed, 0)), did: map[string]bool{}, started: time.Now(),
		history:    &history{server: []world{{}}, disturbed: map[string]bool{}, backlogLimit: 8 << 20},
		namespaces: []string{"a", "b", "c"}, floors: map[string]int{}, resource: configMaps(),
	}
	if c.oneIn(4) { // Compression is slow.
		c.server = stowtest.NewServer(stowtest.WithStreamingListCompression())
	} else {
		c.server = stowtest.NewServer()
	}
	for _, namespace := range c.namespaces {
		c.keys = append(c.keys, namespace+"/x", namespace+"/y")
	}
	c.writable, c.custom, c.selects, c.tracks = c.keys, c.oneIn(2), c.oneIn(2), c.oneIn(2)
	if c.custom {
		c.check(c.server.Install(widgetKind()))
		c.resource = widgetKind().GroupVersionResource()
	}
	return c
}

// record runs a seed.
func record(t *testing.T, seed uint64) *cluster {
	c := newCluster(t, seed)
	defer c.server.Close()
	switch {
	case c.oneIn(3):
		(&informerRun{cluster: c}).play()
	case c.custom:
		(&run[widget, *widget]{cluster: c}).play()
	default:
		(&run[corev1.ConfigMap, *corev1.ConfigMap]{cluster: c}).play()
	}
	return c
}

func (c *cluster) prepare() {
	for range c.random.IntN(8) {
		c.writeDirectly()
	}
	c.backUp()
}

func (c *cluster) takeSteps(s subject) {
	for range steps {
		c.step(s)
		if !c.oneIn(4) { // Otherwise the next step races with this one's effects.
			synctest.Wait()
		}
	}
}

func (r *run[T, P]) play() {
	r.prepare()
	r.open()
	defer r.cache.Close()
	r.join(fast)
	r.takeSteps(r)
	r.settle()
	r.watchIdle()
	r.releaseAll()
	r.settle()
	r.close()
}

func (c *cluster) step(s subject) {
	choices := 100
	if c.history.adapter && c.history.varies {
		choices = 112 // So that namespaces often leave and return.
	}
	switch choice := c.random.IntN(choices); {
	case choice < 20:
		c.writeDirectly()
	case choice < 22:
		c.deleteAtOnce()
	case choice < 34:
		c.writeThroughClient(c.t.Context())
		if c.oneIn(2) {
			s.read()
		}
	case choice < 46:
		s.read()
	case choice < 60:
		d := pick(c, 100*time.Millisecond, 500*time.Millisecond, 2*time.Second, 12*time.Second, 40*time.Second)
		if c.oneIn(15) {
			d = 150 * time.Second
		}
		c.note("sleep", d)
		c.sleep(d)
		s.readAtRest()
	case choice < 68:
		c.inject()
	case choice < 75:
		c.disturb()
	case choice < 76:
		c.forbidNamespace()
	case choice < 85:
		c.healOne()
	case choice < 87:
		c.backUp()
	case choice < 89:
		s.settle()
	case choice < 93:
		s.join(pick(c, fast, slow, blocked))
	case choice < 95:
		s.leave()
	default:
		c.history.namespaceChanges++
		s.changeNamespaces()
	}
}

func (r *run[T, P]) open() {
	config := r.connect()
	options := append(r.cacheOptions(), kubestow.WithLogger(logr.Discard()))
	watchOptions := []kubestow.WatchOption{kubestow.InBackground(), kubestow.OfResource(r.resource)}
	if r.selects {
		watchOptions = append(watchOptions, kubestow.MatchingLabels(labels.SelectorFromSet(labels.Set{"watched": "yes"})))
	}
	if r.oneIn(5) {
		r.note("transform")
		watchOptions = append(watchOptions, kubestow.Transformed("keep all", func(*T) error { return nil }))
	}
	r.history.scopes = slices.Collect(slices.Chunk(r.keys, len(r.keys)/len(r.namespaces)))
	switch r.random.IntN(3) {
	case 0:
		r.choice, r.history.scopes = r.allNamespaces(), [][]string{r.keys}
	case 1:
		r.choice = r.fixedNamespaces()
		for _, namespace := range r.namespaces {
			watchOptions = append(watchOptions, kubestow.InNamespace(namespace))
		}
	default:
		r.choice = r.namespaceSet()
	}
	if r.oneIn(3) {
		pick(r.cluster, r.inject, r.forbidNamespace)()
	}
	var ctx context.Context
	ctx, r.stop = context.WithCancel(r.t.Context())
	r.cache = must(kubestow.New(config, append(options, r.choice.option)...))
	r.mirror = must(kubestow.Watch[T, P](ctx, r.cache, watchOptions...))
	r.snapshots = map[int]*kubestow.Snapshot[T]{}
}

// connect returns the config for the cache, on which it also builds the client.
func (c *cluster) connect() *rest.Config {
	config := c.server.Config()
	if c.tracks {
		c.note("track writes")
		config = kubestow.TrackWrites(config)
	}
	c.connectClient(config)
	return config
}

func (c *cluster) connectClient(config *rest.Config) {
	config = rest.CopyConfig(config)
	config.GroupVersion, config.NegotiatedSerializer = new(c.resource.GroupVersion()), scheme.Codecs.WithoutConversion()
	if config.APIPath = "/apis"; !c.custom {
		config.APIPath, config.AcceptContentTypes = "/api", pick(c, runtime.ContentTypeJSON, runtime.ContentTypeProtobuf)
	}
	c.http = must(rest.HTTPClientFor(config))
	c.client = must(rest.RESTClientForConfigAndClient(config, c.http))
}

func (c *cluster) cacheOptions() (options []kubestow.Option) {
	maybe := func(name string, option kubestow.Option) bool {
		chosen := c.oneIn(3)
		if chosen {
			c.note(name)
			options = append(options, option)
		}
		return chosen
	}
	maybe("streaming lists", kubestow.WithStreamingLists())
	maybe("paging", kubestow.WithPageSize(1+c.random.IntN(2)))
	maybe("one list at a time", kubestow.WithConcurrentLists(1))
	if limit := pick[int64](c, 1, 2000); maybe("a tiny backlog", kubestow.WithBacklogLimit(limit)) {
		c.history.backlogLimit = limit
	}
	return options
}

func (r *run[T, P]) changeNamespaces() { r.choice.change(r.settle) }

func (r *run[T, P]) settle() {
	r.healAll()
	r.sleep(healingTime)
	r.readAtRest()
	r.take(r.t.Context(), read{settled: true})
}

func (r *run[T, P]) watchIdle() {
	r.sleep(5 * time.Second) // The last read may have left a short watch open.
	count := func(verb string) int { return len(r.server.Requests(stowtest.Match{Verb: verb})) }
	lists, watches, period := count("list"), count("watch"), 100*time.Second
	r.sleep(period)
	isShort := func(request stowtest.Request) bool {
		timeout, err := time.ParseDuration(request.Query.Get("timeoutSeconds") + "s")
		return err == nil && timeout > 2*time.Second && timeout < shortestWatch
	}
	shortened := r.history.disturbed[""] && slices.ContainsFunc(r.server.Requests(stowtest.Match{Verb: "watch"})[watches:], isShort)
	probes := slices.DeleteFunc(r.server.Requests(stowtest.Match{Verb: "list"})[lists:], func(request stowtest.Request) bool {
		return request.Query.Get("limit") != "1"
	})
	r.history.idle = idle{period, len(r.mirror.Status().Sources), count("list") - lists, count("watch") - watches, len(probes), shortened}
}

func (r *run[T, P]) close() {
	synctest.Wait()
	r.noteStatus()
	left := &r.history.leftovers
	left.subscribers = len(r.mirror.Status().Subscribers) - len(r.loops)
	for _, l := range r.loops {
		l.stayed = true
	}
	r.stop()
	synctest.Wait()
	for _, l := range r.loops {
		if !l.hasEnded() {
			left.subscribers++
		}
	}
	left.mirrors, left.watches = len(r.cache.Status()), r.server.Stats().OpenWatches
	r.cache.Close()
	utilnet.CloseIdleConnectionsFor(r.http.Transport)
	synctest.Wait()
	left.connections = r.server.Stats().OpenConnections
	for i, snapshot := range r.snapshots {
		r.history.reads[i].getsAtExit = r.getAll(snapshot)
	}
}
