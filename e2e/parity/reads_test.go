package parity

import (
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func (s *session) createConfigMaps(names ...string) (last reply) {
	for _, name := range names {
		last = s.do(201, post(s.configMaps, configMap(name, "")))
	}
	return last
}

func encodings(s *session) {
	lists := func() {
		for _, accept := range []string{"", asJSON, asJSON + metadataList, asProtobuf + metadataList, asProtobuf + "," + asJSON} {
			s.whole(200, get(s.configMaps).as(accept))
			s.whole(200, get(s.widgets).as(accept))
		}
	}
	lists()
	for _, name := range []string{"b", "a"} {
		s.whole(201, post(s.configMaps, configMap(name, `,"labels":{"app":"web"}`)).as(asProtobuf))
		s.whole(201, post(s.widgets, widget(name, `,"labels":{"app":"web"}`)))
	}
	lists()
	for _, accept := range []string{"*/*", asJSON + metadata, asProtobuf + metadata, asJSON + ";q=0.5," + asProtobuf} {
		s.whole(200, get(s.configMaps+"/a").as(accept))
		s.whole(200, get(s.widgets+"/a").as(accept))
	}
	s.gist(406, get(s.widgets).as(asProtobuf))
	s.gist(406, get(s.configMaps).as("text/html"))
}

func compression(s *session) {
	list := get(s.configMaps)
	list.acceptEncoding = "gzip"
	for i, want := range []string{"", "gzip"} {
		s.do(201, post(s.configMaps, fmt.Sprintf(`{"metadata":{"name":"c%d"},"data":{"key":%q}}`, i, strings.Repeat("x", 100<<10))))
		for _, accept := range []string{asJSON, asProtobuf} {
			s.check("only a large list is gzipped", s.do(200, list.as(accept)).header.Get("Content-Encoding") == want)
			s.gist(200, get(s.configMaps).as(accept))
		}
	}
}

func paging(s *session) {
	s.createConfigMaps("a", "b", "c", "d", "e")
	first := s.whole(200, get(s.configMaps+"?limit=2"))
	s.do(200, remove(s.configMaps+"/c", ""))
	s.createConfigMaps("cc")
	for page := first; page.Metadata.Continue != ""; {
		page = s.whole(200, get(s.configMaps+"?limit=2&continue="+page.Metadata.Continue).as(asProtobuf))
		s.check("a page has the first page's version", page.version() == first.version())
	}
	s.gist(200, get(s.configMaps+"?continue="+first.Metadata.Continue))
	s.gist(200, get(s.configMaps+"?limit=5"))
	s.gist(200, get(s.configMaps+"?limit=2&fieldSelector=metadata.name!=a"))
	s.gist(400, get(s.configMaps+"?continue=nonsense"))
	s.gist(400, get(s.configMaps+"?resourceVersion="+first.version()+"&continue="+first.Metadata.Continue))
	s.check("the cache ignores the limit", s.do(200, get(s.configMaps+"?limit=1&resourceVersion=0")).Metadata.Continue == "")

	s.do(201, post(s.widgets, widget("a", "")))
	s.do(201, post(s.widgets, widget("b", "")))
	s.whole(200, get(s.widgets+"?limit=1"))
}

func selectors(s *session) {
	s.do(201, post(s.configMaps, configMap("web", `,"labels":{"app":"web","tier":"1"}`)))
	s.do(201, post(s.configMaps, configMap("db", `,"labels":{"app":"db"}`)))
	s.createConfigMaps("bare")
	for _, selector := range []string{"app=web", "app!=web", "app", "!app", "app in (web,db),!tier"} {
		s.gist(200, get(s.configMaps+"?labelSelector="+url.QueryEscape(selector)))
	}
	s.gist(200, get("/api/v1/configmaps?fieldSelector=metadata.namespace="+s.namespace+",metadata.name!=db"))
	s.gist(400, get(s.configMaps+"?labelSelector="+url.QueryEscape("a b")))
	s.gist(400, get(s.configMaps+"?fieldSelector=data.key=x"))
	s.whole(400, get(s.widgets+"?fieldSelector=spec.size=1"))

	s.do(201, post(s.pods, pod("bound", "node-1")))
	s.do(201, post(s.pods, pod("unbound", "")))
	for _, selector := range []string{"spec.nodeName=node-1", "spec.nodeName=", "status.phase=Pending", "status.phase!=Pending"} {
		s.gist(200, get(s.pods+"?fieldSelector="+selector))
	}
	secrets := "/api/v1/namespaces/" + s.namespace + "/secrets"
	s.do(201, post(secrets, `{"metadata":{"name":"a"},"type":"example.com/a"}`))
	s.do(201, post(secrets, `{"metadata":{"name":"b"},"type":"example.com/b"}`))
	s.gist(200, get(secrets+"?fieldSelector=type=example.com/b"))
	s.gist(200, get(s.pods+"?shardSelector="+url.QueryEscape("shardRange(object.metadata.uid,'0x0000000000000000','0x0000000000000001')")))
}

func versions(s *session) {
	old := s.createConfigMaps("a", "b").version()
	latest := s.createConfigMaps("c").version()
	s.gist(200, get(s.configMaps+"?resourceVersion="+latest))
	s.gist(200, get(s.configMaps+"?resourceVersionMatch=NotOlderThan&resourceVersion="+old))
	s.check("an exact list has the version asked for",
		s.gist(200, get(s.configMaps+"?resourceVersionMatch=Exact&resourceVersion="+old)).version() == old)
	s.gist(200, get(s.configMaps+"?limit=10&resourceVersion="+old))
	for _, invalid := range []string{
		"resourceVersionMatch=NotOlderThan", "resourceVersionMatch=Exact&resourceVersion=0", "sendInitialEvents=true",
		"watch=true&sendInitialEvents=true", "watch=true&resourceVersionMatch=NotOlderThan",
	} {
		s.whole(422, get(s.configMaps+"?"+invalid))
	}
	s.gist(400, get(s.configMaps+"?resourceVersion=text"))
	tooLarge := s.gist(504, get(s.configMaps+"?resourceVersion=999999999"))
	s.check("the cause is named", strings.Contains(tooLarge.text, `"reason":"ResourceVersionTooLarge"`))
}

func discovery(s *session) {
	var groups metav1.APIGroupList
	s.ok(json.Unmarshal([]byte(s.do(200, get("/apis")).text), &groups))
	for _, group := range groups.Groups {
		if group.Name == "apps" || group.Name == widgetKind.Group {
			s.note("%s prefers %v", group.Name, group.PreferredVersion)
		}
	}
	for path, names := range map[string][]string{
		"/api/v1":              {"configmaps", "endpoints", "namespaces", "nodes", "nodes/status", "pods", "pods/status"},
		"/apis/apps/v1":        {"controllerrevisions", "deployments", "deployments/status"},
		"/apis/example.com/v1": {"widgets", "widgets/status"},
	} {
		var list metav1.APIResourceList
		s.ok(json.Unmarshal([]byte(s.do(200, get(path)).text), &list))
		for _, r := range list.APIResources {
			if slices.Contains(names, r.Name) {
				s.note("%s %s %s %s namespaced=%v", list.GroupVersion, r.Name, r.SingularName, r.Kind, r.Namespaced)
			}
		}
	}
	slices.Sort(s.transcript)
}

func refusals(s *session) {
	s.whole(404, get(s.configMaps+"/missing"))
	s.whole(404, get(s.configMaps+"/missing").as(asProtobuf))
	s.whole(404, get(s.widgets+"/missing"))
	s.whole(404, get("/apis/unknown.example.com/v1/things"))
	s.gist(404, get("/api/v1/things"))
	s.gist(404, get("/api/v1/namespaces/"+s.namespace+"/nodes"))
	s.gist(400, post(s.configMaps, "{"))
	s.gist(400, post(s.configMaps, `{"metadata":{"name":"a"},"data":1}`))
	s.gist(400, post(s.configMaps, widget("a", "")))
	s.gist(415, request{method: "POST", path: s.configMaps, contentType: "text/plain", body: "a"})
	s.gist(413, post(s.configMaps, strings.Repeat(" ", 3<<20+1)))

	s.connect(s.server.forbidden(s.namespace))
	s.whole(403, get(s.pods))
	s.whole(403, get(s.widgets+"?watch=true"))
	s.whole(403, get(s.pods+"/a/status"))
}
