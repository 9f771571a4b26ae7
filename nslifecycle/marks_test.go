package nslifecycle_test

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apiserver/pkg/admission"

	"github.com/kubestow/kubestow/nslifecycle"
	"github.com/kubestow/kubestow/stowtest"
)

func TestMassDeletionAdmitsNothing(t *testing.T) {
	onFakeTime(t, func(c *cluster) {
		names := c.putActive(5000)
		theirs, plugin := c.upstream(), c.plugin()
		release := c.holdCaches()
		for _, name := range names {
			c.expect(theirs, deletionOf(name), admitted)
			c.expect(plugin, deletionOf(name), admitted)
			c.put(terminating(name))
		}
		c.expectMarks(plugin, len(names))

		slipped := 0
		for _, name := range names {
			c.expect(plugin, createIn(name), isTerminating)
			if admit(c.Context(), theirs, createIn(name)) == nil {
				slipped++
			}
		}
		c.Logf("of %d creates in deleted namespaces, kubestow admitted 0 and upstream's plugin %d", len(names), slipped)

		release()
		c.expectMarks(plugin, 0)
		requests := c.server.Stats().Requests
		for _, name := range names {
			c.expect(plugin, createIn(name), isTerminating)
		}
		if made := c.server.Stats().Requests - requests; made != 0 {
			c.Errorf("%d requests after the cache caught up", made)
		}
	})
}

func TestMarkLastsAsLongAsTheCacheLags(t *testing.T) {
	onFakeTime(t, func(c *cluster) {
		c.put(active("dying"), active("gone"))
		plugin := c.plugin()
		release := c.holdCaches()
		allowLists := c.server.Inject(stowtest.Match{Verb: "list"}, stowtest.Status(500))
		c.expect(plugin, deletionOf("dying"), admitted)
		c.expect(plugin, deletionOf("gone"), admitted)
		c.put(terminating("dying"))
		c.must(c.server.Delete(active("gone")))
		for range 20 {
			pass(time.Minute)
			c.expect(plugin, createIn("dying"), isTerminating)
			c.expect(plugin, createIn("gone"), notFound)
			c.expectMarks(plugin, 2)
		}
		allowLists()
		release()
		pass(20 * time.Second)
		c.expectMarks(plugin, 0)
	})
}

func TestActiveNamespaceClearsItsMarkOnlyAfterTheTimeout(t *testing.T) {
	onFakeTime(t, func(c *cluster) {
		c.put(active("slow"), active("failed"))
		plugin := c.plugin(nslifecycle.WithRequestTimeout(10 * time.Second))
		c.holdCaches()
		c.expect(plugin, deletionOf("slow"), admitted)
		c.expect(plugin, deletionOf("failed"), admitted)
		pass(9 * time.Second)
		c.expect(plugin, createIn("slow"), admitted)
		c.expect(plugin, createIn("failed"), admitted)
		c.expectMarks(plugin, 2)

		c.put(terminating("slow"))
		pass(2 * time.Second)
		c.expect(plugin, createIn("slow"), isTerminating)
		c.expect(plugin, createIn("failed"), admitted)
		c.expectMarks(plugin, 1)
	})
}

func TestMarksThatNoChangeClearsAreSwept(t *testing.T) {
	onFakeTime(t, func(c *cluster) {
		c.put(active("failed"), terminating("repeated"))
		plugin := c.plugin()
		for _, name := range []string{"failed", "repeated", "never-existed"} {
			c.expect(plugin, deletionOf(name), admitted)
		}
		pass(59 * time.Second)
		c.expectMarks(plugin, 3)
		pass(40 * time.Second)
		c.expectMarks(plugin, 0)
	})
}

func TestEarlierNamespaceOfTheSameNameDoesNotClearAMark(t *testing.T) {
	second := namespace("shop", corev1.NamespaceActive, "second")
	for name, test := range map[string]struct {
		request     admission.Attributes
		lookupFails bool
	}{
		"with the old object": {request: deletion("shop", second, false)},
		"without it":          {request: deletionOf("shop")},
		"with no UID at all":  {request: deletionOf("shop"), lookupFails: true},
	} {
		t.Run(name, func(t *testing.T) {
			onFakeTime(t, func(c *cluster) {
				c.put(namespace("shop", corev1.NamespaceActive, "first"))
				plugin := c.plugin()
				c.server.Inject(stowtest.Match{Verb: "watch"}, stowtest.DelayEvents(10*time.Second))
				c.put(namespace("shop", corev1.NamespaceTerminating, "first"), second)
				pass(5 * time.Second)
				if test.lookupFails {
					c.server.Inject(stowtest.Match{Verb: "get"}, stowtest.Status(500).Times(1))
				}
				c.expect(plugin, test.request, admitted)
				c.put(namespace("shop", corev1.NamespaceTerminating, "second"))

				pass(6 * time.Second) // The cache has seen the first go, and holds the second as active.
				c.expect(plugin, createIn("shop"), isTerminating)
				pass(5 * time.Second)
				if !test.lookupFails {
					c.expectMarks(plugin, 0)
				}
			})
		})
	}
}

func TestDryRunAndRepeatedDeletionLeaveNoMark(t *testing.T) {
	onFakeTime(t, func(c *cluster) {
		dying := namespace("dying", corev1.NamespaceTerminating, "1")
		c.put(active("shop"), dying)
		plugin := c.plugin()
		c.expect(plugin, deletion("shop", nil, true), admitted)
		c.must(c.review(plugin, deletion("shop", nil, true)))
		c.must(c.review(plugin, deletion("dying", dying, false)))
		c.expectMarks(plugin, 0)
		if c.liveReads() != 0 {
			c.Errorf("%d live reads, want none", c.liveReads())
		}
	})
}
