package nslifecycle_test

import (
	"bytes"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/admission"
)

func send(webhook http.Handler, method, contentType string, body []byte) *httptest.ResponseRecorder {
	request, response := httptest.NewRequest(method, "/", bytes.NewReader(body)), httptest.NewRecorder()
	request.Header.Set("Content-Type", contentType)
	webhook.ServeHTTP(response, request)
	return response
}

// review is Admit by way of the webhook.
func (c *cluster) review(webhook http.Handler, a admission.Attributes) error {
	c.Helper()
	review := admissionv1.AdmissionReview{
		TypeMeta: metav1.TypeMeta{APIVersion: "admission.k8s.io/v1", Kind: "AdmissionReview"},
		Request: &admissionv1.AdmissionRequest{
			UID: "7", Kind: metav1.GroupVersionKind(a.GetKind()), Resource: metav1.GroupVersionResource(a.GetResource()),
			SubResource: a.GetSubresource(), Namespace: a.GetNamespace(), Name: a.GetName(),
			Operation: admissionv1.Operation(a.GetOperation()), DryRun: new(a.IsDryRun()),
			Object: runtime.RawExtension{Object: a.GetObject()}, OldObject: runtime.RawExtension{Object: a.GetOldObject()},
		},
	}
	body, err := json.Marshal(review)
	c.must(err)
	var answer admissionv1.AdmissionReview
	c.must(json.Unmarshal(send(webhook, http.MethodPost, "application/json; charset=utf-8", body).Body.Bytes(), &answer))
	if answer.TypeMeta != review.TypeMeta || answer.Response.UID != "7" || answer.Request != nil {
		c.Fatalf("the answer does not fit the review: %+v", answer)
	}
	if answer.Response.Allowed {
		return nil
	}
	return &apierrors.StatusError{ErrStatus: *answer.Response.Result}
}

func TestWebhookExplainsBadRequests(t *testing.T) {
	const post, asJSON = http.MethodPost, "application/json"
	const header = `{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview"`
	onFakeTime(t, func(c *cluster) {
		plugin := c.plugin()
		for _, test := range []struct {
			method, contentType, body string
			code                      int
			message                   string
		}{
			{http.MethodGet, asJSON, "", 405, "POST"},
			{post, "text/plain", "{}", 415, "application/json"},
			{post, asJSON, strings.Repeat(" ", 16<<20+1), 413, "16 MiB"},
			{post, asJSON, "", 400, "unexpected end"},
			{post, asJSON, header + "} {}", 400, "after top-level value"},
			{post, asJSON, `{"apiVersion":"admission.k8s.io/v1beta1","kind":"AdmissionReview"}`, 400, "admission.k8s.io/v1 "},
			{post, asJSON, header + "}", 400, "needs a request"},
			{post, asJSON, header + `,"request":{"uid":"1"}}`, 400, "an operation"},
			{post, asJSON, header + `,"request":{"uid":"1","operation":"CREATE","kind":{"kind":"Pod"},"namespace":"x","object":{"metadata":7}}}`, 200, "not found"},
		} {
			response := send(plugin, test.method, test.contentType, []byte(test.body))
			if response.Code != test.code || !strings.Contains(response.Body.String(), test.message) {
				c.Errorf("got %d %s, want %d with %q", response.Code, response.Body, test.code, test.message)
			}
		}
	})
}
