package stowdebug_test

import (
	"errors"
	"html"
	"net/http"
	"strings"
	"testing"

	"github.com/kubestow/kubestow"
	"github.com/kubestow/kubestow/derive"
	"github.com/kubestow/kubestow/health"
)

func TestThePageDrawsAGraphAndExplainsAnOutput(t *testing.T) {
	graph := derive.NewGraph()
	numbers, _ := derive.Static(graph, "<numbers>", map[derive.Key]*int{{Namespace: "a", Name: "one"}: new(1), {Namespace: "a", Name: "two"}: new(2)})
	halves := derive.Map(graph, "halves", numbers, func(d *derive.Deps, n *int) (*int, error) {
		if derive.FetchOne(d, numbers, "a", "absent"); *n%2 != 0 {
			return nil, errors.New("private")
		}
		return new(*n / 2), nil
	})
	go func() { _ = graph.Run(t.Context()) }()
	must(halves.Snapshot(t.Context(), kubestow.UpToDate()))

	page := request(graph, http.MethodGet, "/?collection=halves&key=a/two").Body.String()
	for _, want := range []string{
		`<path d="M220 23C`, `translate(280 0)`, "1 held, ", "1 failing", "not computed",
		html.EscapeString(`<numbers> "a/two"`), html.EscapeString(`<numbers> "a/absent"`),
	} {
		if !strings.Contains(page, want) {
			t.Errorf("the page lacks %s", want)
		}
	}
	if strings.Contains(page, "private") || strings.Contains(page, "<numbers>") {
		t.Errorf("the page has the text of an error, or a name as markup:\n%s", page)
	}
}

type fixedStatus []health.Watch

func (s fixedStatus) Status() []health.Watch { return s }

func TestACollectionNamedAfterItsInputHasItsOwnBox(t *testing.T) {
	measure := func() health.Memory { return health.Memory{} }
	page := request(fixedStatus{
		{Resource: "services", Measure: measure},
		{Resource: "services", Measure: measure, Derived: &health.Derived{Inputs: []string{"services"}}},
		{Resource: "routes", Measure: measure, Derived: &health.Derived{Inputs: []string{"services"}}},
	}, http.MethodGet, "/").Body.String()
	if !strings.Contains(page, "translate(560 0)") {
		t.Errorf("the three are not in a row:\n%s", page)
	}
}
