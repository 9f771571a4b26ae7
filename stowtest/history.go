package stowtest

// ExpireHistory expires every resourceVersion and continue token given out so
// far, as a compaction does. Open watches go on, so follow it with
// [Server.CloseWatches] to force a relist. It takes one revision.
func (s *Server) ExpireHistory() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.revision++
	for _, r := range s.resources {
		r.history, r.oldest = nil, s.revision
	}
}

// Backup is the whole state of a [Server] at one revision.
type Backup struct {
	revision int64
	objects  map[*kind]*tree
}

// Backup returns the present state, custom kinds included. It copies nothing.
func (s *Server) Backup() *Backup {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.backup()
}

func (s *Server) backup() *Backup {
	b := &Backup{revision: s.revision, objects: make(map[*kind]*tree, len(s.resources))}
	for _, r := range s.resources {
		b.objects[r.kind] = r.objects.Clone()
	}
	return b
}

// Restore goes back to a backup, as restoring etcd does: every connection is
// cut, no event tells of the differences, and later writes reuse the revisions
// after the backup's. To keep clients out meanwhile, call it while the server
// is [Server.Unreachable].
func (s *Server) Restore(b *Backup) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.network.cutAll()
	s.revision = b.revision
	clear(s.resources)
	clear(s.routes)
	for k, objects := range b.objects {
		s.addResource(k).objects = objects.Clone()
	}
}
