package stowcache_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubestow/kubestow"
	"github.com/kubestow/kubestow/health"
	"github.com/kubestow/kubestow/stowcache"
	"github.com/kubestow/kubestow/stowtest"
)

func TestMalformedObjectIsNamedAndLeavesTheRestWorking(t *testing.T) {
	withServer(t, func(t *testing.T, server *stowtest.Server) {
		must(t, server.Install(widgets()))
		for n := range 100 {
			must(t, server.Put(custom(widgets(), fmt.Sprint("good-", n), int64(n))))
		}
		must(t, server.Put(custom(widgets(), "bad", "text")))
		options := cache.Options{Scheme: schemeWith(t, widgets())}
		c := startCache(t, server, options)
		_, events := listen(t, c, &widget{})
		equal(t, "synced", c.WaitForCacheSync(t.Context()), true)
		equal(t, "initial events", len(events.take()), 100)

		must(t, server.Put(custom(widgets(), "good-1", "text"), custom(widgets(), "good-2", int64(-2))))
		equal(t, "events", events.take(), []string{"update shop/good-2"})
		must(t, c.Get(t.Context(), named("shop", "good-2"), &widget{}))
		for _, name := range []string{"bad", "good-1"} {
			err := c.Get(t.Context(), named("shop", name), &widget{})
			if wantCause(t, err, health.Unreadable); !strings.Contains(fmt.Sprint(err), `"`+name+`"`) {
				t.Errorf("%v does not name %s", err, name)
			}
		}
		wantCause(t, c.List(t.Context(), &widgetList{}), health.Unreadable)
		equal(t, "widgets elsewhere", keysOf(t, c, &widgetList{}, client.InNamespace("other")), nil)
		equal(t, "unreadable objects in the status", status(t, c)[0].UnreadableCount, 2)
		skipping := startCache(t, server, options, kubestow.WithUnreadableSkipped())
		equal(t, "widgets of a cache that skips", len(keysOf(t, skipping, &widgetList{})), 99)

		must(t, server.Put(custom(widgets(), "bad", int64(1)), custom(widgets(), "good-1", int64(-1))))
		equal(t, "events of the repairs", events.take(), []string{"add shop/bad", "update shop/good-1"})
		equal(t, "widgets", len(keysOf(t, c, &widgetList{})), 101)
	})
}

func TestFailingNamespaceLeavesTheOthersWorking(t *testing.T) {
	withServer(t, func(t *testing.T, server *stowtest.Server) {
		must(t, server.Put(pod("closed", "web"), pod("open", "web")))
		grant := server.Inject(stowtest.Match{Namespace: "closed"}, stowtest.Status(403))
		c := startCache(t, server, cache.Options{DefaultNamespaces: inNamespaces("closed", "open")})
		_, events := listen(t, c, &corev1.Pod{})
		equal(t, "synced", c.WaitForCacheSync(t.Context()), true)
		equal(t, "events", events.take(), []string{"add open/web"})
		equal(t, "pods", podKeys(t, c, client.InNamespace("open")), []string{"open/web"})
		wantCause(t, c.Get(t.Context(), named("closed", "web"), &corev1.Pod{}), health.Forbidden)
		wantCause(t, c.List(t.Context(), &corev1.PodList{}), health.Forbidden)
		wantCause(t, c.List(t.Context(), &corev1.PodList{}, client.InNamespace("third")), health.NotHeld)
		reporter, err := stowcache.Reporter(c)
		must(t, err)
		wantCause(t, health.Ready(reporter, 0).Run(nil), health.Forbidden)

		grant()
		pass(30 * time.Second)
		equal(t, "events after the grant", events.take(), []string{"add closed/web"})
		equal(t, "pods after the grant", podKeys(t, c), []string{"closed/web", "open/web"})
		must(t, health.Ready(reporter, 0).Run(nil))
	})
}

func TestForbiddenKindHoldsBackTheSyncUnlessItWasOnlyRead(t *testing.T) {
	withServer(t, func(t *testing.T, server *stowtest.Server) {
		grant := server.Inject(stowtest.Match{Resource: "roles"}, stowtest.Status(403))
		c := startCache(t, server, cache.Options{})
		wantCause(t, c.List(t.Context(), &rbacv1.RoleList{}), health.Forbidden)
		_, err := c.GetInformer(t.Context(), &rbacv1.Role{})
		wantCause(t, err, health.Forbidden)
		began := time.Now()
		if !c.WaitForCacheSync(t.Context()) || time.Since(began) > 0 {
			t.Error("a failed read held back the sync")
		}

		must(t, c.IndexField(t.Context(), &rbacv1.Role{}, "name", byName))
		time.AfterFunc(time.Minute, grant)
		if !c.WaitForCacheSync(t.Context()) || time.Since(began) < time.Minute {
			t.Error("the sync did not wait for an indexed kind")
		}
	})
}

func TestMissingCRDIsNoMatchUntilItIsInstalled(t *testing.T) {
	withServer(t, func(t *testing.T, server *stowtest.Server) {
		c := startCache(t, server, cache.Options{
			Scheme:   schemeWith(t, widgets()),
			ByObject: map[client.Object]cache.ByObject{&widget{}: {Namespaces: inNamespaces("shop")}},
		})
		_, informerErr := c.GetInformer(t.Context(), &widget{})
		for _, err := range []error{c.IndexField(t.Context(), &widget{}, "name", byName), informerErr} {
			equal(t, "type of the error", fmt.Sprintf("%T", err), "*meta.NoKindMatchError")
		}

		for _, wait := range []time.Duration{3 * time.Second, 0} {
			began := time.Now()
			err := c.List(t.Context(), &widgetList{})
			wantCause(t, err, health.KindNotServed)
			equal(t, "is no match", meta.IsNoMatchError(err), true)
			equal(t, "wait", time.Since(began), wait)
		}

		must(t, errors.Join(server.Install(widgets()), server.Put(custom(widgets(), "one", int64(1)))))
		must(t, c.IndexField(t.Context(), &widget{}, "name", byName))
		equal(t, "widgets", keysOf(t, c, &widgetList{}, client.MatchingFields{"name": "one"}), []string{"shop/one"})
		wantCause(t, c.Get(t.Context(), named("other", "one"), &widget{}), health.NotHeld)
	})
}

func TestReadWaitsForACRDThatIsOnItsWay(t *testing.T) {
	withServer(t, func(t *testing.T, server *stowtest.Server) {
		c := startCache(t, server, cache.Options{Scheme: schemeWith(t, widgets())})
		time.AfterFunc(2*time.Second, func() { _ = server.Install(widgets()) })
		must(t, c.List(t.Context(), &widgetList{}))
	})
}

func TestFailedDiscoveryHasACause(t *testing.T) {
	withServer(t, func(t *testing.T, server *stowtest.Server) {
		c := startCache(t, server, cache.Options{})
		heal := server.Unreachable()
		wantCause(t, c.List(t.Context(), &corev1.PodList{}), health.Unreachable)
		heal()
		heal = server.Inject(stowtest.Match{}, stowtest.Status(401))
		wantCause(t, c.List(t.Context(), &corev1.PodList{}), health.Unauthorized)
		heal()
		equal(t, "pods", podKeys(t, c), nil)
	})
}

func TestRestoredStorageIsNoticedThoughVersionsAreReused(t *testing.T) {
	withServer(t, func(t *testing.T, server *stowtest.Server) {
		must(t, server.Put(pod("shop", "web")))
		c := startCache(t, server, cache.Options{})
		_, events := listen(t, c, &corev1.Pod{})
		backup := server.Backup()
		must(t, server.Put(pod("shop", "web", "life", "first"), pod("shop", "lost")))
		events.take()

		heal := server.Unreachable()
		server.Restore(backup)
		must(t, server.Put(pod("shop", "web", "life", "second"), pod("shop", "new"), pod("shop", "newer")))
		pass(time.Minute)
		equal(t, "pods during the outage", podKeys(t, c), []string{"shop/lost", "shop/web"})
		equal(t, "state during the outage", status(t, c)[0].State, health.Stale)
		heal()
		pass(time.Minute)
		equal(t, "events", events.take(), []string{"tombstone shop/lost", "add shop/new", "add shop/newer", "update shop/web"})
		equal(t, "pods of the second life", podKeys(t, c, client.MatchingLabels{"life": "second"}), []string{"shop/web"})
	})
}

func TestMuteWatchIsReplaced(t *testing.T) {
	withServer(t, func(t *testing.T, server *stowtest.Server) {
		c := startCache(t, server, cache.Options{})
		_, events := listen(t, c, &corev1.Pod{})
		events.take()
		server.Inject(stowtest.Match{Verb: "watch"}, stowtest.Mute().Times(1))
		must(t, server.Put(pod("shop", "web")))
		pass(time.Minute)
		equal(t, "events of the mute watch", events.take(), nil)
		equal(t, "staleness", time.Since(status(t, c)[0].CurrentAsOf), time.Minute)
		pass(90 * time.Second)
		equal(t, "events", events.take(), []string{"add shop/web"})
	})
}

func TestNamespacesComeAndGoByName(t *testing.T) {
	withServer(t, func(t *testing.T, server *stowtest.Server) {
		must(t, server.Put(pod("a", "web"), pod("b", "web"), &corev1.Node{ObjectMeta: pod("", "node").ObjectMeta}))
		var namespaces kubestow.NamespaceSet
		must(t, namespaces.Add("a"))
		c := startCache(t, server, cache.Options{}, kubestow.WithNamespaces(&namespaces))
		_, events := listen(t, c, &corev1.Pod{})
		equal(t, "pods", podKeys(t, c), []string{"a/web"})
		equal(t, "nodes", keysOf(t, c, &corev1.NodeList{}), []string{"node"})

		must(t, namespaces.Add("b"))
		must(t, c.Get(t.Context(), named("b", "web"), &corev1.Pod{}))
		namespaces.Remove("a")
		equal(t, "pods after the change", podKeys(t, c), []string{"b/web"})
		wantCause(t, c.Get(t.Context(), named("a", "web"), &corev1.Pod{}), health.NotHeld)
		equal(t, "events, with no false delete", events.take(), []string{"add a/web", "add b/web"})
	})
}

func TestNamespacesComeAndGoByLabel(t *testing.T) {
	withServer(t, func(t *testing.T, server *stowtest.Server) {
		namespace := func(name, team string) *corev1.Namespace {
			return &corev1.Namespace{ObjectMeta: pod("", name, "team", team).ObjectMeta}
		}
		must(t, server.Put(pod("a", "web"), pod("b", "web"), namespace("a", "ours"), namespace("b", "theirs")))
		c := startCache(t, server, cache.Options{}, kubestow.WithNamespaceSelector(labels.Set{"team": "ours"}.AsSelector()))
		equal(t, "pods", podKeys(t, c), []string{"a/web"})
		must(t, server.Put(namespace("a", "theirs"), namespace("b", "ours")))
		pass(10 * time.Second)
		equal(t, "pods after the change", podKeys(t, c), []string{"b/web"})
		if err := c.Get(t.Context(), named("b", "db"), &corev1.Pod{}); !apierrors.IsNotFound(err) {
			t.Errorf("Get of an absent pod: %v", err)
		}
	})
}
