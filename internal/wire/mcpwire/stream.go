package mcpwire

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"net"
)

var byteOrderMark = []byte("\uFEFF")

// Lines reads the lines of stdio and of event streams.
type Lines struct {
	reader   *bufio.Reader
	skipping bool
	batch    []Event // what is left of one
}

// NewLines returns the lines of r.
func NewLines(r io.Reader) *Lines { return &Lines{reader: bufio.NewReaderSize(r, 16<<10)} }

// Next returns a line without its ending. It returns [ErrTooLarge] as soon as a
// line passes the limit, and goes on after that line if called again.
func (l *Lines) Next() ([]byte, error) {
	var line []byte
	for {
		part, err := l.reader.ReadSlice('\n')
		more := errors.Is(err, bufio.ErrBufferFull)
		if l.skipping && (more || err == nil) {
			l.skipping = more
			continue
		}
		if len(line)+len(part) > MaxMessage+len("data: \r\n") {
			l.skipping = more
			return nil, ErrTooLarge
		}
		if line = append(line, part...); more {
			continue
		}
		if len(line) == 0 || l.skipping {
			return nil, err
		}
		return bytes.TrimPrefix(bytes.TrimRight(line, "\r\n"), byteOrderMark), nil
	}
}

// WriteLine writes a message as stdio frames it.
func WriteLine(w io.Writer, m *Message) error {
	_, err := (&net.Buffers{m.Bytes(), []byte("\n")}).WriteTo(w)
	return err
}

// Event is one server-sent event. The zero Event keeps a connection alive.
type Event struct {
	ID      string
	Retry   string
	Message *Message
}

func (l *Lines) event() (Event, error) {
	var e Event
	var data []byte
	for len(l.batch) == 0 {
		line, err := l.Next()
		if err != nil {
			return Event{}, err
		}
		field, value, _ := bytes.Cut(line, []byte(":"))
		value = bytes.TrimPrefix(value, []byte(" "))
		switch {
		case len(line) == 0:
			// What is not a message cannot be filtered, so it is not passed on.
			messages, _ := ParseAll(data)
			l.batch = events(messages, e)
		case string(field) == "event" && string(value) == "endpoint":
			return Event{}, errSSEServer
		case string(field) == "data" && data == nil:
			data = value
		case string(field) == "data":
			if data = append(append(data, '\n'), value...); len(data) > MaxMessage {
				return Event{}, ErrTooLarge
			}
		case bytes.ContainsRune(value, '\r'): // some clients would begin a line there
		case string(field) == "id":
			e.ID = string(value)
		case string(field) == "retry":
			e.Retry = string(value)
		}
	}
	e, l.batch[0] = l.batch[0], Event{}
	l.batch = l.batch[1:]
	return e, nil
}

// events gives each message an event. The last has the id, which stands for all.
func events(messages []*Message, last Event) []Event {
	all := make([]Event, max(1, len(messages)))
	all[len(all)-1] = last
	for i, m := range messages {
		all[i].Message = m
	}
	return all
}

func (e Event) write(w io.Writer) error {
	var head string
	if e.ID != "" {
		head += "id: " + e.ID + "\n"
	}
	if e.Retry != "" {
		head += "retry: " + e.Retry + "\n"
	}
	var data []byte
	switch {
	case e.Message != nil:
		head, data = head+"event: message\ndata: ", e.Message.Bytes()
	case head != "":
		head += "data: "
	default:
		head = ":"
	}
	_, err := (&net.Buffers{[]byte(head), data, []byte("\n\n")}).WriteTo(w)
	return err
}
