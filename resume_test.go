package kubestow_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubestow/kubestow"
	"github.com/kubestow/kubestow/stowtest"
)

// These tests hold Resume to its word: each delete, or an error.

// lived runs a program whose loop handles all that there is.
func (w *world) lived(dir string, options ...kubestow.WatchOption) {
	w.Helper()
	l := w.live(dir, options...)
	l.resume(w, 0)
	l.cache.Close()
}

func TestResumeReportsDeletesWhereTheObjectsCannotBeUsed(t *testing.T) {
	renamed := kubestow.Transformed("renamed", func(*corev1.Pod) error { return nil })
	for name, change := range map[string]func(*world, *stowtest.Backup) kubestow.WatchOption{
		"restored": func(w *world, backup *stowtest.Backup) kubestow.WatchOption {
			w.server.Restore(backup)
			return kubestow.Named("same")
		},
		"another address": func(w *world, _ *stowtest.Backup) kubestow.WatchOption {
			w.remove(pod("a/logged", ""), pod("a/saved", ""))
			w.config.Host += ":81"
			return kubestow.Named("same")
		},
		"another transform": func(w *world, _ *stowtest.Backup) kubestow.WatchOption {
			w.remove(pod("a/logged", ""), pod("a/saved", ""))
			return renamed
		},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(w *world) {
				dir := t.TempDir()
				w.put(pod("a/stays", "1"))
				backup := w.server.Backup()
				w.put(pod("a/saved", "1"))
				w.lived(dir)
				first := w.live(dir)
				w.put(pod("a/logged", "1"))
				w.expect(first.resume(w, 0), "Added a/logged 1")
				dir = crash(w, dir)
				first.cache.Close()

				w.expect(w.live(dir, change(w, backup)).resume(w, 0), "Deleted a/logged 1 inferred", "Deleted a/saved 1 inferred", "Added a/stays 1")
			})
		})
	}
}

func TestInARollingUpdateResumeTakesOverWhereTheOldProcessStopped(t *testing.T) {
	run(t, func(w *world) {
		dir := t.TempDir()
		w.put(pod("a/early", "1"), pod("a/late", "1"), pod("a/stays", "1"))
		old := w.live(dir)
		old.resume(w, 0)
		w.remove(pod("a/early", ""))
		next := w.live(dir)
		w.remove(pod("a/late", ""))
		if _, err := next.Resume(w.Context()); !strings.Contains(fmt.Sprint(err), "in use") {
			w.Errorf("in a folder that stays in use, Resume returned %v", err)
		}
		time.AfterFunc(30*time.Second, old.cache.Close)
		_, err := next.Resume(w.Context())
		w.check(err)
		w.wait(time.Hour)
		next.cache.Close()
		w.expect(w.live(dir).resume(w, 0), "Deleted a/early 1 inferred", "Deleted a/late 1 inferred")
	})
}

func selected(name string, is bool) *corev1.Namespace {
	return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"selected": fmt.Sprint(is)}}}
}

func TestResumeReportsWhatBecameOfNamespacesDuringTheStop(t *testing.T) {
	run(t, func(w *world) {
		dir := t.TempDir()
		live := func() life {
			return w.liveIn(w.cache(kubestow.WithStateDir(dir), kubestow.WithNamespaceSelector(labels.Set{"selected": "true"}.AsSelector())))
		}
		for _, name := range []string{"deleted", "left", "stays"} {
			w.put(selected(name, true), pod(name+"/x", "1"))
		}
		w.put(pod("left/gone", "1"))
		first := live()
		first.resume(w, 0)
		first.cache.Close()
		w.remove(pod("deleted/x", ""), selected("deleted", true), pod("left/gone", ""))
		w.put(selected("left", false))

		// A run that cannot tell must hand the question on.
		heal := w.server.Inject(stowtest.Match{Verb: "list", Resource: "pods", Namespace: "left"}, stowtest.Status(500))
		second := live()
		w.expect(second.resume(w, 0), "Deleted deleted/x 1 inferred")
		second.cache.Close()
		heal()
		third := live()
		w.expect(third.resume(w, 0), "Deleted left/gone 1 inferred", "Released left/x 1")
		third.cache.Close()
		w.expect(live().resume(w, 0))
	})
}

func TestResumeWaitsForTheProgramToAddItsNamespacesAgain(t *testing.T) {
	run(t, func(w *world) {
		dir := t.TempDir()
		live := func(names ...string) life {
			set := new(kubestow.NamespaceSet)
			l := w.liveIn(w.cache(kubestow.WithStateDir(dir), kubestow.WithNamespaces(set)))
			w.wait(10 * time.Second)
			w.check(set.Add(names...))
			snapshot(w, l.Mirror).Len() // It waits for their lists.
			return l
		}
		w.put(pod("a/gone", "1"), pod("a/stays", "1"), pod("b/x", "1"))
		first := live("a", "b")
		first.resume(w, 0)
		first.cache.Close()
		w.remove(pod("a/gone", ""))
		second := live("a")
		w.expect(second.resume(w, 0), "Deleted a/gone 1")
		w.wait(time.Minute)
		w.expect(second.resume(w, 0), "Released b/x 1")
	})
}

func TestResumeGoesOnWhenTheWatchNamesOtherNamespaces(t *testing.T) {
	run(t, func(w *world) {
		dir, a, b := t.TempDir(), kubestow.InNamespace("a"), kubestow.InNamespace("b")
		w.put(pod("a/1", "1"), pod("a/2", "1"), pod("a/3", "1"), pod("b/x", "1"))
		w.lived(dir, a)
		w.remove(pod("a/1", ""))
		more := w.live(dir, a, b)
		w.expect(slices.Sorted(slices.Values(more.resume(w, 0))), "Added b/x 1", "Deleted a/1 1")
		more.cache.Close()
		stateFile(w, dir)
		w.remove(pod("a/2", ""))
		w.expect(w.live(dir, a).resume(w, 0), "Deleted a/2 1 inferred", "Added a/3 1")
	})
}

func TestResumeFailsWhereNothingIsSaved(t *testing.T) {
	run(t, func(w *world) {
		file := filepath.Join(t.TempDir(), "file")
		w.check(os.WriteFile(file, nil, 0o600))
		for want, options := range map[string][]kubestow.Option{
			"WithStateDir":     nil,
			"WithSavedSecrets": {kubestow.WithStateDir(t.TempDir())},
			file:               {kubestow.WithStateDir(filepath.Join(file, "below")), kubestow.WithSavedSecrets()},
		} {
			_, err := watch[corev1.Secret](w, w.cache(options...), kubestow.Resumable()).Resume(w.Context())
			if !strings.Contains(fmt.Sprint(err), want) {
				w.Errorf("got %v, want an error about %s", err, want)
			}
		}
	})
}

func TestTheLossOfAFileIsReportedHoweverLateResumeComes(t *testing.T) {
	run(t, func(w *world) {
		dir := t.TempDir()
		w.put(pod("a/x", "1"))
		w.lived(dir)
		w.check(os.Truncate(stateFile(w, dir), 50))
		w.live(dir).cache.Close()
		if _, err := w.live(dir).Resume(w.Context()); !errors.Is(err, kubestow.ErrStateLost) {
			w.Errorf("got %v", err)
		}
		w.expect(w.live(crash(w, dir)).resume(w, 0), "Added a/x 1")
	})
}

func TestAWatchThatIsOpenedAgainResumes(t *testing.T) {
	run(t, func(w *world) {
		cache := w.cache(kubestow.WithStateDir(t.TempDir()))
		w.put(pod("a/0", "1"))
		want := []string{"Added a/0 1"}
		for i := range 20 {
			ctx, end := context.WithCancel(w.Context())
			mirror, err := kubestow.Watch[corev1.Pod](ctx, cache, kubestow.Resumable())
			w.check(err)
			seen := resume(w, mirror, 0)
			for i := range seen { // That and the order depend on how much the last watch had heard.
				seen[i] = strings.TrimSuffix(seen[i], " inferred")
			}
			slices.Sort(seen)
			w.expect(seen, want...)
			end()
			w.remove(pod(fmt.Sprint("a/", i), ""))
			w.put(pod(fmt.Sprint("a/", i+1), "1"))
			want = []string{fmt.Sprintf("Added a/%d 1", i+1), fmt.Sprintf("Deleted a/%d 1", i)}
		}
	})
}

func TestAResumableWatchOfMetadataHasItsOwnLoop(t *testing.T) {
	run(t, func(w *world) {
		w.put(pod("a/x", "1"))
		full := w.live(t.TempDir())
		metadata := watch[metav1.PartialObjectMetadata](w, full.cache, kubestow.OfKind(corev1.SchemeGroupVersion.WithKind("Pod")), kubestow.Resumable())
		w.expect(full.resume(w, 0), "Added a/x 1")
		w.expect(resume(w, metadata, 0), "Added a/x 1")
	})
}

func TestNoAddIsDeliveredUntilItIsOnDisk(t *testing.T) {
	run(t, func(w *world) {
		dir := t.TempDir()
		l := w.live(dir)
		// Permissions do not bind root, so something is put in the way instead.
		obstacles := []string{stateFile(w, dir) + ".partial", stateFile(w, dir) + ".adds"}
		changes, err := l.Resume(w.Context())
		w.check(err)
		for _, path := range obstacles {
			w.check(os.MkdirAll(filepath.Join(path, "in-the-way"), 0o700))
		}
		delivered := make(chan string, 1)
		go func() {
			for change := range changes {
				delivered <- describe(change)
			}
		}()
		w.put(pod("a/x", "1"))
		if w.wait(2 * time.Minute); len(delivered) > 0 || l.saved().SaveErr == nil {
			w.Fatalf("%d delivered, with %+v", len(delivered), l.saved())
		}
		for _, path := range obstacles {
			w.check(os.RemoveAll(path))
		}
		w.expect([]string{<-delivered}, "Added a/x 1")
		dir = crash(w, dir)
		w.remove(pod("a/x", ""))
		w.server.ExpireHistory()
		w.expect(w.live(dir).resume(w, 0), "Added a/x 1", "Deleted a/x 1 inferred")
	})
}

func TestAfterACrashEachObjectOfAReusedNameGetsItsDelete(t *testing.T) {
	run(t, func(w *world) {
		dir := t.TempDir()
		w.put(withUID(pod("a/x", "1"), "1"))
		first := w.live(dir)
		first.resume(w, 0)
		for _, uid := range []string{"2", "3"} {
			w.remove(pod("a/x", ""))
			w.put(pod("a/x", uid))
		}
		w.wait(time.Minute)
		w.expect(first.resume(w, 2), "Deleted a/x 1", "Added a/x 2")
		w.expect(w.live(crash(w, dir)).resume(w, 0), "Deleted a/x 1 inferred", "Added a/x 2", "Deleted a/x 2 inferred", "Added a/x 3")
	})
}

// oddTransform makes a pod unreadable or unpacked if its state says so.
func oddTransform() kubestow.WatchOption {
	return kubestow.Transformed("odd", func(p *corev1.Pod) error {
		switch p.Labels["state"] {
		case "unreadable":
			return errors.New("no")
		case "unpacked":
			p.CreationTimestamp = metav1.Unix(1, 1)
		}
		return nil
	})
}

func TestResumeFollowsObjectsThatAreUnreadableOrUnpacked(t *testing.T) {
	run(t, func(w *world) {
		dir := t.TempDir()
		transform := oddTransform()
		w.put(pod("a/deleted", "1"), pod("a/mended", "1"), pod("a/odd", "unpacked"), pod("a/same", "unpacked"))
		w.lived(dir, transform)
		w.put(pod("a/deleted", "unreadable"), pod("a/mended", "unreadable"))
		w.remove(pod("a/odd", ""))
		second := w.live(dir, transform)
		w.expect(second.resume(w, 0), "Deleted a/odd unpacked inferred")
		second.cache.Close()

		third := w.live(dir, transform)
		w.remove(pod("a/deleted", ""))
		w.put(pod("a/mended", "2"))
		w.expect(third.resume(w, 0), "Deleted a/deleted 1 inferred", "Updated a/mended 1>2")
	})
}

func TestAnAddThatARestoreHasUndoneGetsItsDeleteAndItsSuccessorNone(t *testing.T) {
	run(t, func(w *world) {
		dir := t.TempDir()
		first, backup := w.live(dir), w.server.Backup()
		w.put(withUID(pod("a/x", "undone"), "1"))
		w.expect(first.resume(w, 0), "Added a/x undone")
		dir = crash(w, dir)
		first.cache.Close()
		w.server.Restore(backup)
		w.put(selected("moves-the-version", true), withUID(pod("a/x", "new"), "2"))
		w.expect(w.live(dir).resume(w, 0), "Added a/x new", "Deleted a/x undone inferred", "Added a/x new")
	})
}

func TestTheSuccessorOfAnUndoneAddGetsNoDeleteWhileItIsUnreadable(t *testing.T) {
	run(t, func(w *world) {
		dir := t.TempDir()
		transform := oddTransform()
		first, backup := w.live(dir, transform), w.server.Backup()
		w.put(withUID(pod("a/x", "undone"), "1"))
		w.expect(first.resume(w, 0), "Added a/x undone")
		dir = crash(w, dir)
		first.cache.Close()
		w.server.Restore(backup)
		w.put(withUID(pod("a/x", "new"), "2"), withUID(pod("a/x", "unreadable"), "2"))
		second := w.live(dir, transform)
		w.expect(second.resume(w, 0), "Added a/x new", "Deleted a/x undone inferred", "Added a/x new")
		w.put(withUID(pod("a/x", "mended"), "2"))
		w.expect(second.resume(w, 0), "Updated a/x new>mended")
	})
}

func TestAReleasedNamespaceThatReturnsDuringAStopIsAddedAgain(t *testing.T) {
	run(t, func(w *world) {
		set := new(kubestow.NamespaceSet)
		live := func(dir string) life {
			w.check(set.Add("a"))
			return w.liveIn(w.cache(kubestow.WithStateDir(dir), kubestow.WithNamespaces(set)))
		}
		w.put(pod("a/x", "1"))
		dir := t.TempDir()
		first := live(dir)
		first.resume(w, 0)
		set.Remove("a")
		w.wait(time.Minute)
		first.cache.Close()

		second := live(dir)
		w.expect(second.resume(w, 0)) // The loop was not given the release.
		set.Remove("a")
		w.expect(second.resume(w, 0), "Released a/x 1")
		w.expect(live(crash(w, dir)).resume(w, 0), "Added a/x 1")
	})
}
