package stowtest

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// position is the content of a continue token.
type position struct {
	Revision  int64  `json:"rv"` // 0 goes on at the latest revision
	Start     string `json:"start"`
	Remaining int64  `json:"remaining"` // saves counting again for every page
}

func (p position) token() string {
	data, _ := json.Marshal(p) // It holds only text and numbers.
	return base64.RawURLEncoding.EncodeToString(data)
}

func parseToken(token string) (position, error) {
	var p position
	data, err := base64.RawURLEncoding.DecodeString(token)
	if err != nil || json.Unmarshal(data, &p) != nil || p.Start == "" {
		return p, apierrors.NewBadRequest("invalid continue token")
	}
	return p, nil
}

func (s *Server) serveList(req *request) error {
	if err := req.parseListOptions(true); err != nil {
		return err
	}
	f, err := s.filterFor(req)
	if err != nil {
		return err
	}
	v, from, err := s.listView(req)
	if err != nil {
		return err
	}
	limit := req.options.Limit
	if req.options.ResourceVersion == "0" && req.options.Continue == "" {
		limit = 0 // The watch cache answers these, and ignores the limit.
	}
	items, listMeta := page(v, f, from, limit)
	if !f.shard.Empty() {
		listMeta.ShardInfo = &metav1.ShardInfo{Selector: f.shard.String()}
	}
	s.mu.Lock()
	damage := req.takeDamage()
	s.mu.Unlock()
	return req.sendList(listMeta, items, damage)
}

// listView chooses the state that a list is served from, and where to start.
func (s *Server) listView(req *request) (view, position, error) {
	revision, err := req.revision()
	opts := &req.options
	var v view
	switch {
	case err != nil:
	case opts.Continue != "" && revision != 0:
		err = apierrors.NewBadRequest("specifying resource version is not allowed when using continue")
	case opts.Continue != "":
		return s.resume(req)
	case opts.ResourceVersionMatch == metav1.ResourceVersionMatchExact,
		opts.ResourceVersionMatch == "" && opts.Limit > 0 && revision > 0:
		v, err = s.exactly(req, revision)
	default:
		v, err = s.notOlderThan(req, revision)
	}
	return v, position{}, err
}

func (s *Server) resume(req *request) (view, position, error) {
	from, err := parseToken(req.options.Continue)
	if err != nil {
		return view{}, from, err
	}
	if from.Revision == 0 {
		v, err := s.notOlderThan(req, 0)
		return v, from, err
	}
	v, err := s.exactly(req, from.Revision)
	if apierrors.IsResourceExpired(err) {
		expired := apierrors.NewResourceExpired("The provided continue parameter is too old to display a consistent list result.")
		expired.ErrStatus.Continue = position{Start: from.Start}.token()
		err = expired
	}
	return v, from, err
}

// page selects up to limit objects, or all if limit is not positive.
func page(v view, f filter, from position, limit int64) ([]*object, metav1.ListMeta) {
	var (
		items   []*object
		next    = position{Revision: v.revision}
		counted = !f.selective() // The real server counts only without selectors.
	)
	for o := range f.scan(v.objects, from.Start) {
		if limit <= 0 || int64(len(items)) < limit {
			items = append(items, o)
			continue
		}
		if next.Start == "" {
			next.Start = o.key
		}
		if !counted || from.Remaining > 0 {
			next.Remaining = max(from.Remaining-limit, 0)
			break
		}
		next.Remaining++
	}
	listMeta := metav1.ListMeta{ResourceVersion: formatRevision(v.revision)}
	if next.Start != "" {
		listMeta.Continue = next.token()
		if counted {
			listMeta.RemainingItemCount = &next.Remaining
		}
	}
	return items, listMeta
}

// sendList encodes one item at a time. Any damage is done halfway.
func (req *request) sendList(listMeta metav1.ListMeta, items []*object, damage *Fault) error {
	k, f := req.resource.kind, req.format
	head, tail, err := f.listEnds(k, listMeta, items)
	if err != nil {
		return err
	}
	b := req.newBody(http.StatusOK, f.mediaType())
	b.write(head)
	writeDamaged := func(data []byte) {
		switch {
		case damage == nil:
		case damage.effect == truncate:
			b.write(data[:len(data)/2])
			b.cut()
		default:
			b.write([]byte(garbage))
		}
		b.write(data)
		damage = nil
	}
	var entry []byte
	for i, o := range items {
		data := must(f.item(k, o))
		switch entry = entry[:0]; {
		case f.protobuf:
			entry = appendFieldHead(entry, 2, len(data))
		case i > 0:
			entry = append(entry, ',')
		}
		if i == len(items)/2 {
			writeDamaged(append(entry, data...))
			continue
		}
		b.write(entry)
		b.write(data)
	}
	writeDamaged(tail)
	b.finish()
	return nil
}

// listEnds returns what comes before a list's items, and what after.
func (f format) listEnds(k *kind, listMeta metav1.ListMeta, items []*object) (head, tail []byte, err error) {
	gvk := listKind(f.kindOf(k))
	metadata, err := f.marshal(&listMeta)
	switch {
	case err != nil:
		return nil, nil, err
	case f.protobuf:
		metadata = appendField(nil, 1, metadata)
		size := len(metadata)
		var fieldHead []byte
		for _, o := range items {
			data, err := f.item(k, o)
			if err != nil {
				return nil, nil, err
			}
			fieldHead = appendFieldHead(fieldHead[:0], 2, len(data))
			size += len(fieldHead) + len(data)
		}
		return append(envelopeHead(gvk, size), metadata...), []byte(envelopeTail), nil
	case k.custom() && !f.metadataOnly:
		// Such lists are maps on the real server: the keys are sorted, and
		// "continue" is there even when empty.
		fields := map[string]any{"continue": ""}
		if err = json.Unmarshal(metadata, &fields); err == nil {
			metadata, err = json.Marshal(fields)
		}
		return fmt.Appendf(nil, `{"apiVersion":%q,"items":[`, gvk.GroupVersion()),
			fmt.Appendf(nil, `],"kind":%q,"metadata":%s}`+"\n", gvk.Kind, metadata), err
	}
	head = fmt.Appendf(nil, `{"kind":%q,"apiVersion":%q,"metadata":%s,"items":`, gvk.Kind, gvk.GroupVersion(), metadata)
	if f.metadataOnly && len(items) == 0 {
		return head, []byte("null}\n"), nil
	}
	return append(head, '['), []byte("]}\n"), nil
}
