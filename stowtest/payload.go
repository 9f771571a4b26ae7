package stowtest

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/apimachinery/pkg/util/yaml"
)

const maxRequestBody = 3 << 20

// payload is the body of a request.
type payload struct {
	mediaType string
	data      []byte
}

func (req *request) readPayload() error {
	data, err := io.ReadAll(io.LimitReader(req.http.Body, maxRequestBody+1))
	if err != nil {
		return apierrors.NewBadRequest(err.Error())
	}
	if len(data) > maxRequestBody {
		return apierrors.NewRequestEntityTooLargeError(fmt.Sprintf("limit is %d", maxRequestBody))
	}
	// A malformed type comes out empty, which no decoder accepts.
	mediaType, _, _ := mime.ParseMediaType(cmp.Or(req.http.Header.Get("Content-Type"), runtime.ContentTypeJSON))
	req.payload = payload{mediaType, data}
	return nil
}

func (p payload) unsupported() error {
	return statusError(http.StatusUnsupportedMediaType, metav1.StatusReasonUnsupportedMediaType,
		fmt.Sprintf("the body of the request was in an unknown format: %q", p.mediaType))
}

func (p payload) isApply() bool { return p.mediaType == string(types.ApplyYAMLPatchType) }

// unwrap decodes a protobuf body into m and returns the type that it declares.
func (p payload) unwrap(m message) (runtime.TypeMeta, error) {
	var envelope runtime.Unknown
	data, ok := bytes.CutPrefix(p.data, []byte(envelopeMagic))
	if !ok {
		return envelope.TypeMeta, errors.New("the protobuf prefix is missing")
	}
	if err := envelope.Unmarshal(data); err != nil {
		return envelope.TypeMeta, err
	}
	return envelope.TypeMeta, m.Unmarshal(envelope.Raw)
}

func (p payload) object(k *kind) (apiObject, error) {
	switch {
	case p.mediaType == runtime.ContentTypeJSON:
		return k.fromJSON(p.data)
	case p.mediaType == runtime.ContentTypeYAML, p.isApply():
		data, err := yaml.ToJSON(p.data)
		if err != nil {
			return nil, k.undecodable(err)
		}
		obj, err := k.fromJSON(data)
		if err == nil && p.isApply() && obj.GetObjectKind().GroupVersionKind().Empty() {
			return nil, k.undecodable(errors.New("apply needs an apiVersion and a kind"))
		}
		return obj, err
	case p.mediaType == runtime.ContentTypeProtobuf && !k.custom():
		obj := k.newObject()
		declared, err := p.unwrap(obj.(message))
		if err = cmp.Or(err, k.check(declared.GroupVersionKind())); err != nil {
			return nil, k.undecodable(err)
		}
		return obj, nil
	}
	return nil, p.unsupported()
}

// patch returns o with the payload applied to it.
func (p payload) patch(k *kind, o *object) (apiObject, error) {
	document, err := format{}.whole(k, &object{data: o.data})
	if err != nil {
		return nil, err
	}
	patchType, patch := types.PatchType(p.mediaType), p.data
	if p.isApply() {
		if _, err := p.object(k); err != nil {
			return nil, err
		}
		if patch, err = yaml.ToJSON(patch); err != nil {
			return nil, k.undecodable(err)
		}
		if patchType = types.StrategicMergePatchType; k.custom() {
			patchType = types.MergePatchType
		}
	}
	switch {
	case patchType == types.MergePatchType:
		document, err = jsonpatch.MergePatch(document, patch)
	case patchType == types.StrategicMergePatchType && !k.custom():
		document, err = strategicpatch.StrategicMergePatch(document, patch, k.newObject())
	case patchType == types.JSONPatchType:
		var operations jsonpatch.Patch
		if operations, err = jsonpatch.DecodePatch(patch); err != nil {
			break
		}
		if document, err = operations.Apply(document); err != nil {
			return nil, statusError(http.StatusUnprocessableEntity, metav1.StatusReasonInvalid, err.Error())
		}
	default:
		return nil, p.unsupported()
	}
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	return k.fromJSON(document)
}
