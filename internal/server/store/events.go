package store

import (
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/mandat/mandat/internal/wire/event"
)

// Record queues events for the log. They are stored if and only if the
// transaction is.
func (tx *Tx) Record(events ...event.Event) error {
	queued, err := Encode(events...)
	if err != nil {
		return err
	}
	return tx.Enqueue(queued)
}

// Encoded is events that are ready to be queued, so that the work of encoding
// many need not happen in a transaction.
type Encoded [][]any

// Encode gives events the form that they keep for good.
func Encode(events ...event.Event) (Encoded, error) {
	rows := make(Encoded, len(events))
	for i, e := range events {
		body, err := json.Marshal(new(e.ForLog()))
		if err != nil {
			return nil, err
		}
		rows[i] = []any{string(body)}
	}
	return rows, nil
}

// Enqueue is Record for events that are encoded already.
func (tx *Tx) Enqueue(events Encoded) error { return tx.insert(`events (body)`, events) }

// Queued is an event that is not in the log yet.
type Queued struct {
	Seq  int64
	Body string
}

// Queue returns the oldest events that wait. On Postgres a lower number may
// still appear later, but never that of an event which caused one of these.
func (r Reader) Queue(limit int) ([]Queued, error) {
	return all(r, func(q *Queued) []any { return []any{&q.Seq, &q.Body} }, `SELECT seq, body FROM events ORDER BY seq LIMIT $1`, limit)
}

// QueueBounds returns the lowest and highest numbers that wait, or zeros.
func (r Reader) QueueBounds() (first, last int64, err error) {
	bounds, err := one(r, func(b *[2]int64) []any { return []any{&b[0], &b[1]} },
		`SELECT coalesce((SELECT min(seq) FROM events), 0), coalesce((SELECT max(seq) FROM events), 0)`)
	return bounds[0], bounds[1], err
}

// Dequeue removes exactly these events, and none that committed among them since.
func (tx *Tx) Dequeue(events []Queued) error {
	numbers := make([]int64, len(events))
	for i, e := range events {
		numbers[i] = e.Seq
	}
	for _, run := range Runs(numbers) {
		if err := tx.do(`DELETE FROM events WHERE seq >= $1 AND seq < $2`, run[0], run[1]); err != nil {
			return err
		}
	}
	return nil
}

// AddBatch notes that a verifier's batch has arrived, and reports whether it is new.
func (tx *Tx) AddBatch(id, verifier string, nowMS int64) (bool, error) {
	added, err := tx.exec(`INSERT INTO batches VALUES ($1, $2, $3) ON CONFLICT DO NOTHING`, id, verifier, nowMS)
	return added == 1, err
}

// Runs sorts numbers into half-open ranges.
func Runs(numbers []int64) (runs [][2]int64) {
	slices.Sort(numbers)
	for _, n := range numbers {
		if last := len(runs) - 1; last >= 0 && runs[last][1] == n {
			runs[last][1]++
		} else {
			runs = append(runs, [2]int64{n, n + 1})
		}
	}
	return runs
}

// insert adds rows. Postgres gets them in one round trip; SQLite is fastest
// with one prepared statement.
func (tx *Tx) insert(table string, rows [][]any) error {
	perStatement := 1
	if tx.remote() {
		perStatement = 1000
	}
	var query string
	var written int // the rows that query is for
	for chunk := range slices.Chunk(rows, perStatement) {
		if len(chunk) != written {
			query, written = `INSERT INTO `+table+` VALUES `+placeholders(len(chunk), len(chunk[0])), len(chunk)
		}
		if err := tx.do(query, slices.Concat(chunk...)...); err != nil {
			return err
		}
	}
	return nil
}

// MaxBatch is the most values in a method's batch. Each length is a statement of its own.
const MaxBatch = 64

// listOf returns the right side of an IN, and its arguments.
func listOf[T any](values []T) (list string, args []any) {
	for _, value := range values {
		args = append(args, value)
	}
	return placeholders(1, len(values)), args
}

func placeholders(rows, columns int) string {
	var text strings.Builder
	for i := range rows * columns {
		switch {
		case i == 0:
			text.WriteString("($")
		case i%columns == 0:
			text.WriteString("), ($")
		default:
			text.WriteString(", $")
		}
		text.WriteString(strconv.Itoa(i + 1))
	}
	return text.String() + ")"
}
