package cli

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"github.com/mandat/mandat/internal/sys/wholefile"
	"github.com/mandat/mandat/internal/text/textfile"
)

const maxCursorBytes = 1 << 10

// cursorFile is the path of a file that holds the place after what a follower has written.
type cursorFile string

// read returns "" for a file that is missing or empty.
func (f cursorFile) read() (string, error) {
	text, err := textfile.Read(string(f), maxCursorBytes)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("--cursor-file: %w", err)
	}
	cursor := strings.TrimSpace(string(text))
	if cursor != "" && !strings.HasPrefix(cursor, "cur_") { // it could be a secret, which must be neither sent nor shown
		return "", failf("%s holds no cursor", string(f)).withHint("name a new file, or the one that an earlier run wrote")
	}
	return cursor, nil
}

// write keeps a cursor once the output before it is on disk, if that is a file.
func (f cursorFile) write(cursor string, output io.Writer) error {
	if file, _ := regularFile(output); file != nil {
		if err := file.Sync(); err != nil {
			return err
		}
	}
	if err := wholefile.Write(string(f), []byte(cursor+"\n")); err != nil {
		return fmt.Errorf("--cursor-file: %w", err)
	}
	return nil
}

// endTornLine ends the half line that a crash or a full disk has left in a file, or it would spoil the next.
func endTornLine(output io.Writer) error {
	file, size := regularFile(output)
	if size == 0 {
		return nil
	}
	last := []byte{'\n'}
	if again, err := os.Open(file.Name()); err == nil { // only Linux opens standard output anew
		_, _ = again.ReadAt(last, size-1)
		_ = again.Close()
	}
	if last[0] == '\n' {
		return nil
	}
	_, err := file.WriteString("\n")
	return err
}

func regularFile(stream io.Writer) (_ *os.File, size int64) {
	if file, ok := stream.(*os.File); ok {
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			return file, info.Size()
		}
	}
	return nil, 0
}
