package controlplane

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strconv"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
)

const (
	etcdDataDir    = "etcd"
	etcdQuotaBytes = 8 << 30
)

// EtcdURL returns the address of etcd, for a second server that shares it.
func (c *ControlPlane) EtcdURL() string { return "http://" + loopback(c.etcdPort) }

func (c *ControlPlane) startEtcd(ctx context.Context) error {
	binary := etcdBinary
	if c.opts.OldEtcd {
		binary = oldEtcdBinary
	}
	peerURL := "http://" + loopback(c.etcdPeerPort)
	args := append([]string{
		"--data-dir=" + c.path(etcdDataDir),
		"--listen-client-urls=" + c.EtcdURL(),
		"--advertise-client-urls=" + c.EtcdURL(),
		"--listen-peer-urls=" + peerURL,
		"--initial-advertise-peer-urls=" + peerURL,
		"--initial-cluster=default=" + peerURL,
		"--quota-backend-bytes=" + strconv.FormatInt(etcdQuotaBytes, 10),
		"--unsafe-no-fsync",
	}, c.opts.EtcdFlags...)

	var err error
	c.etcd, err = c.launch(ctx, binary, args, func(ctx context.Context) error {
		// Dial first: after a refusal, the etcd client would back off for a second.
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", loopback(c.etcdPort))
		if err != nil {
			return err
		}
		_ = conn.Close()
		_, err = c.Revision(ctx)
		return err
	})
	return err
}

// withEtcd connects for one job only, so that an idle control plane holds no
// etcd client for a leak check to find.
func (c *ControlPlane) withEtcd(job func(*clientv3.Client) error) error {
	client, err := clientv3.New(clientv3.Config{Endpoints: []string{c.EtcdURL()}, Logger: zap.NewNop()})
	if err != nil {
		return fmt.Errorf("connecting to etcd: %w", err)
	}
	defer client.Close()
	return job(client)
}

// Revision returns etcd's revision, which is the newest resource version.
func (c *ControlPlane) Revision(ctx context.Context) (revision int64, err error) {
	err = c.withEtcd(func(etcd *clientv3.Client) error {
		response, err := etcd.Get(ctx, "/")
		if err == nil {
			revision = response.Header.Revision
		}
		return err
	})
	return revision, err
}

// Compact discards history, so that a watch or a paged list from any version
// seen so far fails as expired.
//
// The watch cache keeps a history of its own, so Compact also kills and
// restarts a running API server, unless Options.NoWatchCache is set.
func (c *ControlPlane) Compact(ctx context.Context) error {
	compact := func() error {
		return c.withEtcd(func(etcd *clientv3.Client) error {
			// A watch from version n needs only n+1 onwards, so go two past it.
			var revision int64
			for range 2 {
				response, err := etcd.Put(ctx, "/controlplane/compaction", "")
				if err != nil {
					return err
				}
				revision = response.Header.Revision
			}
			_, err := etcd.Compact(ctx, revision, clientv3.WithCompactPhysical())
			return err
		})
	}
	if c.opts.NoWatchCache {
		return compact()
	}
	return c.withoutAPIServer(ctx, compact)
}

// A Backup is a saved state of etcd. It can be restored any number of times.
type Backup struct{ dir string }

// BackUpEtcd saves etcd's state without disturbing any server. Call it while
// the test makes no writes.
func (c *ControlPlane) BackUpEtcd(ctx context.Context) (Backup, error) {
	dir, err := os.MkdirTemp(c.dir, "backup-")
	if err != nil {
		return Backup{}, err
	}
	// On start etcd replays its log onto its database. Copying from oldest to
	// newest (raft snapshots, database, log) leaves no gap between them.
	live := c.path(etcdDataDir)
	err = errors.Join(
		copyMatching(live, dir, filepath.Join("member", "snap"), "*.snap"),
		c.withEtcd(func(etcd *clientv3.Client) error {
			database, err := etcd.Snapshot(ctx)
			if err != nil {
				return err
			}
			defer database.Close()
			return writeFile(filepath.Join(dir, "member", "snap", "db"), database)
		}),
		copyMatching(live, dir, filepath.Join("member", "wal"), "*.wal"),
	)
	if err != nil {
		return Backup{}, fmt.Errorf("backing up etcd: %w", err)
	}
	return Backup{dir: dir}, nil
}

// RestoreEtcd takes etcd back to a backup, revision included, so that later
// writes reuse resource versions.
//
// A running API server is killed first and restarted after. One that was
// already down stays down, so that a test can Load past the old revision
// before any client sees the restored state.
func (c *ControlPlane) RestoreEtcd(ctx context.Context, backup Backup) error {
	if backup.dir == "" {
		return errors.New("restoring etcd: the backup did not come from BackUpEtcd")
	}
	return c.withoutAPIServer(ctx, func() error {
		c.etcd.kill()
		if err := os.RemoveAll(c.path(etcdDataDir)); err != nil {
			return err
		}
		if err := os.CopyFS(c.path(etcdDataDir), os.DirFS(backup.dir)); err != nil {
			return err
		}
		return c.startEtcd(ctx)
	})
}

func (c *ControlPlane) withoutAPIServer(ctx context.Context, job func() error) error {
	wasRunning := c.apiServer.running()
	c.KillAPIServer()
	if err := job(); err != nil || !wasRunning {
		return err
	}
	return c.StartAPIServer(ctx)
}

// copyMatching copies the files in from/sub whose names match to to/sub.
func copyMatching(from, to, sub, pattern string) error {
	entries, err := os.ReadDir(filepath.Join(from, sub))
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if match, _ := filepath.Match(pattern, entry.Name()); !match {
			continue
		}
		source, err := os.Open(filepath.Join(from, sub, entry.Name()))
		if err != nil {
			return err
		}
		if err := errors.Join(writeFile(filepath.Join(to, sub, entry.Name()), source), source.Close()); err != nil {
			return err
		}
	}
	return nil
}

func writeFile(path string, content io.Reader) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	f, err := os.Create(path)
	if err != nil {
		return err
	}
	_, err = io.Copy(f, content)
	return errors.Join(err, f.Close())
}
