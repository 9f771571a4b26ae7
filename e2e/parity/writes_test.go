package parity

import "strings"

func atVersion(r reply) string { return `,"resourceVersion":"` + r.version() + `"` }

func writes(s *session) {
	a := s.configMaps + "/a"
	s.whole(201, post(s.configMaps+"?dryRun=All", configMap("a", "")))
	s.whole(404, put(a, configMap("a", "")))
	created := s.whole(201, post(s.configMaps, configMap("a", "")))
	s.whole(409, post(s.configMaps, configMap("a", "")))
	s.gist(422, post(s.configMaps, configMap("", "")))
	s.gist(422, post(s.configMaps, configMap("a/b", "")))
	s.whole(400, post(s.configMaps, configMap("b", `,"namespace":"other"`)))
	s.whole(500, post(s.configMaps, configMap("b", atVersion(created))))
	generated := s.do(201, post(s.configMaps, configMap("", `,"generateName":"web-"`))).Metadata.Name
	s.check("a generated name has five more letters", strings.HasPrefix(generated, "web-") && len(generated) == 9)

	s.check("an update that changes nothing keeps the version", s.whole(200, put(a, created.text)).version() == created.version())
	labelled := `,"labels":{"app":"web"}`
	s.check("a dry run keeps the version", s.whole(200, put(a+"?dryRun=All", configMap("a", labelled))).version() == created.version())
	updated := s.whole(200, put(a, configMap("a", labelled+atVersion(created))))
	s.check("an update keeps the UID", updated.Metadata.UID == created.Metadata.UID && updated.version() != created.version())
	s.whole(409, put(a, configMap("a", atVersion(created))))
	s.gist(409, put(a, configMap("a", `,"uid":"other"`)))
	s.whole(400, put(a, configMap("b", "")))
	s.whole(200, put(a, configMap("a", "")))

	s.whole(201, post("/api/v1/namespaces/"+s.namespace+"/secrets", `{"metadata":{"name":"a"},"type":"Opaque","stringData":{"a":"b"}}`))

	s.do(201, post(s.widgets, widget("a", "")))
	s.gist(422, put(s.widgets+"/a", widget("a", "")))
}

func patches(s *session) {
	const (
		jsonPatch = "json-patch+json"
		strategic = "strategic-merge-patch+json"
		apply     = "apply-patch+yaml"
	)
	a := s.configMaps + "/a"
	s.whole(404, patch(a, mergePatch, `{}`))
	created := s.whole(201, patch(a+"?fieldManager=test", apply, configMap("a", `,"finalizers":["example.com/a"]`)))
	s.whole(200, patch(a+"?fieldManager=other", apply, "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata: {more: text}"))
	s.whole(200, patch(a, mergePatch, `{"data":{"key":null,"new":"1"}}`))
	s.whole(200, patch(a, jsonPatch, `[{"op":"replace","path":"/data/new","value":"2"}]`))
	s.whole(200, patch(a, strategic, `{"metadata":{"finalizers":["example.com/b"]}}`))
	s.gist(422, patch(a, jsonPatch, `[{"op":"test","path":"/data/new","value":"1"}]`))
	s.gist(400, patch(a, jsonPatch, `{`))
	s.gist(400, patch(a, mergePatch, `{`))
	s.gist(400, patch(a+"?fieldManager=test", apply, `{"data":{}}`))
	s.gist(422, patch(a, mergePatch, `{"metadata":{"uid":"other"}}`))
	s.whole(409, patch(a, mergePatch, `{"metadata":{"name":"a"`+atVersion(created)+`}}`))

	s.whole(201, patch(s.widgets+"/a?fieldManager=test", apply, widget("a", "")))
	s.whole(200, patch(s.widgets+"/a", mergePatch, `{"spec":{"size":9007199254740993}}`))
	s.gist(415, patch(s.widgets+"/a", strategic, `{}`))
}

func statusAndGeneration(s *session) {
	a := s.widgets + "/a"
	s.whole(201, post(s.widgets, widget("a", "")))
	s.whole(200, patch(a, mergePatch, `{"spec":{"size":2},"status":{"ready":true}}`))
	s.whole(200, patch(a+"/status", mergePatch, `{"metadata":{"labels":{"a":"b"}},"spec":{"size":3},"status":{"ready":false}}`))
	s.whole(200, patch(a, mergePatch, `{"metadata":{"labels":{"app":"web"}}}`))
	s.whole(200, get(a+"/status"))

	sets := "/apis/apps/v1/namespaces/" + s.namespace + "/replicasets"
	record := func(r reply) {
		s.note("generation %d, has status %v", r.Metadata.Generation, strings.Contains(r.text, `"status":{"replicas":7`))
	}
	record(s.do(201, post(sets, `{"metadata":{"name":"a"},"status":{"replicas":7},"spec":{"selector":{"matchLabels":{"a":"b"}},
		"template":{"metadata":{"labels":{"a":"b"}},"spec":{"containers":[{"name":"app","image":"app"}]}}}}`)))
	record(s.do(200, patch(sets+"/a", mergePatch, `{"spec":{"replicas":2},"status":{"replicas":7}}`)))
	record(s.do(200, patch(sets+"/a/status", mergePatch, `{"spec":{"replicas":3},"status":{"replicas":7}}`)))
	record(s.do(200, patch(sets+"/a", mergePatch, `{"metadata":{"labels":{"app":"web"}}}`)))
	s.gist(404, get(s.configMaps+"/a/status"))
}

func deletes(s *session) {
	for _, kind := range []struct {
		path   string
		object func(name, more string) string
	}{{s.configMaps, configMap}, {s.widgets, widget}} {
		a := kind.path + "/a"
		w := s.watchFromNow(kind.path, "")
		s.whole(404, remove(a, ""))
		created := s.do(201, post(kind.path, kind.object("a", "")))
		s.gist(409, remove(a, `{"preconditions":{"uid":"other"}}`))
		s.gist(409, remove(a, `{"preconditions":{"resourceVersion":"1"}}`))
		s.whole(200, remove(a, `{"dryRun":["All"]}`))
		s.whole(200, remove(a, `{"preconditions":{"uid":"`+created.Metadata.UID+`"}}`))
		w.expect("ADDED", "DELETED")

		s.do(201, post(kind.path, kind.object("a", `,"finalizers":["example.com/a"]`)))
		marked := s.whole(200, remove(a, ""))
		s.check("a second delete changes nothing", s.whole(200, remove(a, "")).version() == marked.version())
		s.gist(422, patch(a, mergePatch, `{"metadata":{"finalizers":["example.com/b"]}}`))
		s.check("the last finalizer's removal returns the old version",
			s.whole(200, patch(a, mergePatch, `{"metadata":{"finalizers":null}}`)).version() == marked.version())
		w.expect("ADDED", "MODIFIED", "DELETED")

		s.do(201, post(kind.path, kind.object("doomed", `,"labels":{"app":"web"}`)))
		s.do(201, post(kind.path, kind.object("spared", "")))
		s.whole(200, remove(kind.path+"?labelSelector=app=web", ""))
		s.gist(200, get(kind.path))
	}
}

func podDeletes(s *session) {
	w := s.watchFromNow(s.pods, "")
	s.do(201, post(s.pods, pod("unbound", "")))
	gone := s.gist(200, remove(s.pods+"/unbound", ""))
	s.do(201, post(s.pods, pod("bound", "node-1")))
	s.gist(200, remove(s.pods+"/bound", ""))
	s.gist(200, remove(s.pods+"/bound", `{"gracePeriodSeconds":60}`))
	s.gist(200, remove(s.pods+"/bound", `{"gracePeriodSeconds":10}`))
	s.gist(200, remove(s.pods+"/bound", `{"gracePeriodSeconds":0}`))
	for _, typ := range []string{"ADDED", "MODIFIED", "DELETED", "ADDED", "MODIFIED", "MODIFIED", "MODIFIED", "DELETED"} {
		e := w.next(typ)
		s.note("%s %s, generation %d, is the first reply %v", typ, e.gist(), e.Metadata.Generation, e.version() == gone.version())
	}
}
