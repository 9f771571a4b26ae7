package statefile

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io/fs"
	"os"

	"github.com/kubestow/kubestow/internal/pack"
)

// Beside a File is a log of the objects whose add the subscriber has been given since
// the last Write. Each is a length, the object and a checksum of both.
const lengthSize = 4

func (f *File) addsPath() string { return f.path() + ".adds" }

// LogAdd appends an object to the log, and returns the bytes that this took. It does
// not flush, so the log outlasts the process but maybe not the machine.
func (f *File) LogAdd(object pack.Blob) (size int, err error) {
	content := new(pack.Scratch).Expand(object)
	record := append(binary.BigEndian.AppendUint32(nil, uint32(len(content))), content...)
	checksum := newChecksum()
	_, _ = checksum.Write(record) // A hash cannot fail.
	file, err := os.OpenFile(f.addsPath(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return 0, err
	}
	size, err = file.Write(checksum.Sum(record))
	return size, errors.Join(err, file.Close())
}

// LoggedAdds returns the objects in the log, up to any damage. A crash may have cut
// the last one short, and that was then never delivered.
func (f *File) LoggedAdds() ([]pack.Blob, error) {
	log, err := os.ReadFile(f.addsPath())
	if err != nil {
		return nil, ignoreAbsence(err)
	}
	var objects []pack.Blob
	for len(log) > lengthSize {
		end := lengthSize + int64(binary.BigEndian.Uint32(log))
		if end+crc32.Size > int64(len(log)) {
			break
		}
		checksum := newChecksum()
		if _, _ = checksum.Write(log[:end]); checksum.Sum32() != binary.BigEndian.Uint32(log[end:]) {
			break
		}
		objects, log = append(objects, pack.Plain(log[lengthSize:end])), log[end+crc32.Size:]
	}
	return objects, nil
}

func ignoreAbsence(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
