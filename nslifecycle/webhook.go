package nslifecycle

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"

	admissionv1 "k8s.io/api/admission/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission"
)

// maxReviewBytes has room for two objects at the API server's limit of 3 MiB, and
// for their growth from protobuf to JSON.
const maxReviewBytes = 16 << 20

// ServeHTTP makes the Plugin a validating webhook. It takes a POST of an
// admission.k8s.io/v1 AdmissionReview, as JSON of at most 16 MiB.
//
// It does not authenticate its callers, and its answers tell which namespaces exist.
func (p *Plugin) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodPost {
		w.Header().Set("Allow", http.MethodPost)
		http.Error(w, "POST an AdmissionReview", http.StatusMethodNotAllowed)
		return
	}
	if mediaType, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); mediaType != runtime.ContentTypeJSON {
		http.Error(w, "the Content-Type must be application/json", http.StatusUnsupportedMediaType)
		return
	}
	review, request, err := readReview(http.MaxBytesReader(w, r.Body, maxReviewBytes))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		http.Error(w, fmt.Sprintf("the body is larger than %d MiB", maxReviewBytes>>20), http.StatusRequestEntityTooLarge)
		return
	} else if err != nil {
		http.Error(w, "invalid AdmissionReview: "+err.Error(), http.StatusBadRequest)
		return
	}

	response := &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
	if err := p.Admit(r.Context(), request, nil); err != nil {
		response.Allowed, response.Result = false, statusOf(err)
	}
	w.Header().Set("Content-Type", runtime.ContentTypeJSON)
	// This fails only if the caller has gone.
	_ = json.NewEncoder(w).Encode(admissionv1.AdmissionReview{TypeMeta: review.TypeMeta, Response: response})
}

func readReview(body io.Reader) (*admissionv1.AdmissionReview, admission.Attributes, error) {
	data, err := io.ReadAll(body)
	if err != nil {
		return nil, nil, err
	}
	var review admissionv1.AdmissionReview
	if err := json.Unmarshal(data, &review); err != nil {
		return nil, nil, err
	}
	if review.GroupVersionKind() != admissionv1.SchemeGroupVersion.WithKind("AdmissionReview") {
		return nil, nil, errors.New("its apiVersion and kind must be admission.k8s.io/v1 and AdmissionReview")
	}
	r := review.Request
	if r == nil || r.UID == "" || r.Operation == "" || r.Kind.Kind == "" {
		return nil, nil, errors.New("it needs a request with a uid, an operation and a kind")
	}
	return &review, admission.NewAttributesRecord(
		metadataOf(r.Object), metadataOf(r.OldObject), schema.GroupVersionKind(r.Kind), r.Namespace, r.Name,
		schema.GroupVersionResource(r.Resource), r.SubResource, admission.Operation(r.Operation), nil,
		r.DryRun != nil && *r.DryRun, nil,
	), nil
}

// metadataOf is nil where there is no metadata to read. Decisions can do without.
func metadataOf(raw runtime.RawExtension) runtime.Object {
	var object metav1.PartialObjectMetadata
	if len(raw.Raw) == 0 || json.Unmarshal(raw.Raw, &object) != nil {
		return nil
	}
	return &object
}

func statusOf(err error) *metav1.Status {
	refusal, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok {
		refusal = apierrors.NewInternalError(err)
	}
	return &refusal.ErrStatus
}
