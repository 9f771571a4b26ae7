package dump

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"slices"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

const (
	byteOrderMark = "\uFEFF"
	whiteSpace    = " \t\r\n"
	readSize      = 64 << 10
)

// decodeText returns a file's content as UTF-8.
func decodeText(file io.Reader) (io.Reader, error) {
	in := bufio.NewReader(file)
	start, err := in.Peek(4)
	if bytes.HasPrefix(start, []byte("\x1f\x8b")) {
		var unzipped io.Reader
		if unzipped, err = gzip.NewReader(in); err != nil {
			return nil, fmt.Errorf("the gzip header is damaged: %w", err)
		}
		in = bufio.NewReader(unzipped)
		start, err = in.Peek(4)
	}
	if errors.Is(err, io.EOF) {
		return bytes.NewReader(start), nil
	} else if err != nil {
		return nil, err
	}
	// With no byte order mark, the zeros around the first character tell.
	switch {
	case start[0] == 0 && start[1] == 0:
		return utf32.UTF32(utf32.BigEndian, utf32.UseBOM).NewDecoder().Reader(in), nil
	case start[2] == 0 && start[3] == 0:
		return utf32.UTF32(utf32.LittleEndian, utf32.UseBOM).NewDecoder().Reader(in), nil
	case start[0] == 0 || string(start[:2]) == "\xfe\xff":
		return unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewDecoder().Reader(in), nil
	case start[1] == 0 || string(start[:2]) == "\xff\xfe":
		return unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewDecoder().Reader(in), nil
	}
	return in, nil
}

// A text is a window on a stream, which knows its place.
type text struct {
	source io.Reader
	window []byte
	at     place // Of the window's start.
	offset int64
	err    error // What ended the source.
}

// extend reads more into the window. It returns false at the end of the stream.
func (t *text) extend() (bool, error) {
	for t.err == nil {
		if len(t.window) == cap(t.window) {
			t.window = slices.Grow(t.window, max(readSize, len(t.window)))
		}
		var n int
		n, t.err = t.source.Read(t.window[len(t.window):cap(t.window)])
		if t.window = t.window[:len(t.window)+n]; n > 0 {
			return true, nil
		}
	}
	if errors.Is(t.err, io.EOF) {
		return false, nil
	}
	return false, t.placeOf(len(t.window)).fail(fmt.Errorf("the file is cut short or damaged: %w", t.err))
}

// peek returns the next n bytes, or fewer at the end.
func (t *text) peek(n int) ([]byte, error) {
	for len(t.window) < n {
		if more, err := t.extend(); !more {
			return t.window, err
		}
	}
	return t.window[:n], nil
}

// skip drops prefix if it comes next.
func (t *text) skip(prefix string) (bool, error) {
	next, err := t.peek(len(prefix))
	if string(next) != prefix {
		return false, err
	}
	t.drop(len(prefix))
	return true, nil
}

// skipSpace returns the next byte that is not white space, or false at the end.
func (t *text) skipSpace() (next byte, ok bool, err error) {
	for {
		if t.drop(len(t.window) - len(bytes.TrimLeft(t.window, whiteSpace))); len(t.window) > 0 {
			return t.window[0], true, nil
		}
		if more, err := t.extend(); !more {
			return 0, false, err
		}
	}
}

func (t *text) drop(n int) {
	t.at, t.window, t.offset = t.placeOf(n), t.window[n:], t.offset+int64(n)
}

func (t *text) placeOf(index int) place {
	before := t.window[:index]
	if lines := bytes.Count(before, []byte("\n")); lines > 0 {
		return place{t.at.line + lines, index - bytes.LastIndexByte(before, '\n')}
	}
	return place{t.at.line, t.at.column + index}
}

// looksLikeJSON tells JSON from YAML, whose flow style has no quotes on its keys.
func (t *text) looksLikeJSON() (bool, error) {
	if _, err := t.skip(byteOrderMark); err != nil {
		return false, err
	}
	start, err := t.peek(readSize)
	rest, isObject := bytes.CutPrefix(bytes.TrimLeft(start, whiteSpace+"["), []byte("{"))
	rest = bytes.TrimLeft(rest, whiteSpace)
	for _, mark := range []string{"//", "/*", "```"} {
		if bytes.HasPrefix(rest, []byte(mark)) {
			return false, t.placeOf(len(start) - len(rest)).fail(fmt.Errorf("%s is neither JSON nor YAML (remove the comment or code fence)", mark))
		}
	}
	return isObject && (len(rest) == 0 || rest[0] == '"') || len(start) == readSize && len(rest) == 0, err
}
