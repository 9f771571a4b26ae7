package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"

	"github.com/kubestow/kubestow/stowdebug"
)

// listDebugPage lists the requests that the page answers, and the fields of its JSON.
func listDebugPage() ([]string, error) {
	handler := stowdebug.NewHandler(fullStatus{})
	request := func(method, target string) *httptest.ResponseRecorder {
		response := httptest.NewRecorder()
		handler.ServeHTTP(response, httptest.NewRequest(method, target, nil))
		return response
	}
	var facts []string
	for _, method := range []string{http.MethodGet, http.MethodHead} {
		for _, target := range []string{"/", "/any/path", "/?format=html", "/?format=json"} {
			response := request(method, target)
			facts = append(facts, fmt.Sprint(method, " ", target, " ", response.Code, " ", response.Header().Get("Content-Type")))
		}
	}
	var report any
	if err := json.Unmarshal(request(http.MethodGet, "/?format=json").Body.Bytes(), &report); err != nil {
		return nil, err
	}
	return append(facts, listJSON("json ", report)...), nil
}

func listJSON(path string, value any) (facts []string) {
	switch value := value.(type) {
	case map[string]any:
		for key, member := range value {
			facts = append(facts, listJSON(path+"."+key, member)...)
		}
	case []any:
		for _, item := range value {
			facts = append(facts, listJSON(path+"[]", item)...)
		}
	case float64:
		facts = append(facts, path+" number")
	default:
		facts = append(facts, fmt.Sprintf("%s %T", path, value))
	}
	return facts
}
