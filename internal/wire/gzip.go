package wire

import (
	"bufio"
	"errors"
	"io"

	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/gzip"
)

// A gunzipper reads concatenated gzip members. A watch closes one at each flush,
// so the end of a member is delivered without waiting for the next to begin.
type gunzipper struct {
	source   io.Reader
	buffered *bufio.Reader
	member   gzip.Reader
	inMember bool
}

func (g *gunzipper) Read(p []byte) (n int, err error) {
	if g.buffered == nil {
		g.buffered = bufio.NewReaderSize(g.source, 16<<10)
	}
	for n == 0 && err == nil {
		if !g.inMember {
			if err = g.member.Reset(g.buffered); err != nil {
				break
			}
			g.member.Multistream(false)
			g.inMember = true
		}
		if n, err = g.member.Read(p); err == io.EOF { //nolint:errorlint // Only a bare EOF is a clean end.
			g.inMember, err = false, nil
		}
	}
	if _, corrupt := errors.AsType[flate.CorruptInputError](err); corrupt || errors.Is(err, gzip.ErrChecksum) || errors.Is(err, gzip.ErrHeader) {
		err = badResponse("garbled response: %w", err)
	}
	return n, err
}
