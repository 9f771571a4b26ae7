package parity

import (
	"strconv"
	"time"

	"github.com/kubestow/kubestow/stowtest"
)

const (
	mergePatch    = "merge-patch+json"
	streamingList = "?watch=true&sendInitialEvents=true&resourceVersionMatch=NotOlderThan"
)

func (s *session) watchFromNow(path, query string) stream {
	return s.watch(get(path + "?watch=true&resourceVersion=" + s.do(200, get(path)).version() + query))
}

func watchFraming(s *session) {
	watchLifeOf(s, s.configMaps, configMap("a", ""), asJSON, asProtobuf, asJSON+metadata, asProtobuf+metadata)
	watchLifeOf(s, s.widgets, widget("a", ""), asProtobuf+","+asJSON, asJSON+metadata, asProtobuf+metadata)
}

func watchLifeOf(s *session, path, body string, accepts ...string) {
	start := s.do(200, get(path)).version()
	s.do(201, post(path, body))
	changed := s.do(200, patch(path+"/a", mergePatch, `{"metadata":{"labels":{"app":"web"}}}`))
	s.do(200, remove(path+"/a", ""))
	for _, accept := range accepts {
		w := s.watch(get(path + "?watch=true&resourceVersion=" + start).as(accept))
		s.check("an event has its write's version", w.expect("ADDED", "MODIFIED").version() == changed.version())
		s.check("a deletion has a version of its own", s.number(w.expect("DELETED")) > s.number(changed))
	}
}

func (s *session) number(r reply) int {
	n, err := strconv.Atoi(r.version())
	s.ok(err)
	return n
}

func watchSelectors(s *session) {
	w := s.watchFromNow(s.configMaps, "&labelSelector=app=web")
	s.createConfigMaps("outside", "a")
	s.do(200, patch(s.configMaps+"/a", mergePatch, `{"metadata":{"labels":{"app":"web"}}}`))
	left := s.do(200, patch(s.configMaps+"/a", mergePatch, `{"metadata":{"labels":{"app":"db"}}}`))
	s.check("leaving has its write's version", w.expect("ADDED", "DELETED").version() == left.version())
}

func streamingLists(s *session) {
	s.createConfigMaps("a")
	s.do(201, post(s.widgets, widget("a", "")))
	for _, accept := range []string{asJSON, asProtobuf + "," + asJSON, asProtobuf + metadata} {
		s.watch(get(s.configMaps+streamingList+"&allowWatchBookmarks=true").as(accept)).expect("ADDED", "BOOKMARK")
		s.watch(get(s.widgets+streamingList+"&allowWatchBookmarks=true").as(accept)).expect("ADDED", "BOOKMARK")
	}
	s.watch(get(s.configMaps+"?watch=true&allowWatchBookmarks=true")).expect("ADDED", "BOOKMARK")

	unmarked, plain := s.watch(get(s.configMaps+streamingList)), s.watch(get(s.configMaps+"?watch=true"))
	unmarked.expect("ADDED")
	plain.expect("ADDED")
	s.do(200, remove(s.configMaps+"/a", ""))
	unmarked.expect("DELETED")
	plain.expect("DELETED")

	w := s.watch(get(s.configMaps + streamingList + "&allowWatchBookmarks=true&resourceVersion=999999999"))
	s.note("%s", w.next("ERROR").gist())
	w.expectEnd()
}

func bookmarks(s *session) {
	path := s.configMaps + "?watch=true&timeoutSeconds=5&labelSelector=app=none&resourceVersion=" + s.do(200, get(s.configMaps)).version()
	written := s.createConfigMaps("outside")
	start := time.Now()
	with, without := s.watch(get(path+"&allowWatchBookmarks=true")), s.watch(get(path))
	s.check("a bookmark passes writes outside the selector", s.number(with.expect("BOOKMARK")) >= s.number(written))
	without.expectEnd()
	s.check("a watch lasts until its timeout", time.Since(start) >= 5*time.Second)
}

func futureWatch(s *session) {
	w := s.watch(get(s.configMaps + "?watch=true&allowWatchBookmarks=true&timeoutSeconds=4&resourceVersion=999999999"))
	s.createConfigMaps("a")
	w.expectEnd()
}

func customLifecycle(s *session) {
	kind := stowtest.CustomKind{Group: "passing.example.com", Version: "v1", Kind: "Gadget", Plural: "gadgets"}
	path := "/apis/passing.example.com/v1/namespaces/" + s.namespace + "/gadgets"
	s.whole(404, get(path))
	s.ok(s.server.install(s.ctx, kind))
	w := s.watchFromNow(path, "")
	s.do(201, post(path, `{"apiVersion":"passing.example.com/v1","kind":"Gadget","metadata":{"name":"a"},"size":"text"}`))
	s.ok(s.server.uninstall(s.ctx, kind))
	w.expect("ADDED", "DELETED")
	w.expectEnd()
	s.whole(404, get(path))
}

func expiry(s *session) {
	old := s.createConfigMaps("a", "b").version()
	token := s.do(200, get(s.configMaps+"?limit=1")).Metadata.Continue
	s.createConfigMaps("c")
	s.ok(s.server.expireHistory(s.ctx))

	for _, accept := range []string{asJSON, asProtobuf} {
		w := s.watch(get(s.configMaps + "?watch=true&resourceVersion=" + old).as(accept))
		s.note("%s", w.next("ERROR").gist())
		w.expectEnd()
	}
	s.gist(410, get(s.configMaps+"?resourceVersionMatch=Exact&resourceVersion="+old))
	s.gist(200, get(s.configMaps+"?resourceVersion="+old))
	expired := s.gist(410, get(s.configMaps+"?limit=1&continue="+token))
	s.gist(200, get(s.configMaps+"?continue="+expired.Metadata.Continue))
}
