package main

import (
	"crypto/rand"
	"database/sql"
	"fmt"
	"net/url"
	"path/filepath"
	"strings"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib"

	"github.com/mandat/mandat/internal/server/datadir"
	"github.com/mandat/mandat/issuer"
)

// records writes rows straight into an authority's database, where making a
// million of them over HTTP would take most of an hour.
type records struct {
	db        *sql.DB
	sizeQuery string
	vacuum    string
}

// newDatabase returns the URL of an empty Postgres database, or "" for SQLite.
func (r *run) newDatabase() string {
	if r.postgres == "" {
		return ""
	}
	name, server := "mandat_bench_"+strings.ToLower(rand.Text()), must(sql.Open("pgx", r.postgres))
	must(server.Exec("CREATE DATABASE " + name))
	r.cleanup(func() {
		_, _ = server.Exec("DROP DATABASE " + name + " WITH (FORCE)")
		_ = server.Close()
	})
	u := must(url.Parse(r.postgres))
	u.Path = "/" + name
	return u.String()
}

func (r *run) openRecords(config issuer.Config) records {
	driver, source, sizeQuery := "pgx", config.Postgres, "SELECT pg_database_size(current_database())"
	vacuum := "VACUUM FULL"
	if source == "" {
		vacuum = "VACUUM"
		sizeQuery = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
		driver, source = "sqlite", filepath.Join(config.DataDir, datadir.DatabaseFile)+"?_pragma=busy_timeout(30000)"
	}
	db := must(sql.Open(driver, source))
	r.cleanup(func() { _ = db.Close() })
	return records{db, sizeQuery, vacuum}
}

// size returns the database's bytes, with its indexes.
func (r records) size() (bytes int64) {
	ok(r.db.QueryRow(r.sizeQuery).Scan(&bytes))
	return bytes
}

// compacted is size, after the database has given back its free room.
func (r records) compacted() int64 {
	must(r.db.Exec(r.vacuum))
	return r.size()
}

// insert runs a statement over the table n, whose column i counts from 1, in
// steps that are short enough for the authority to write in between.
func (r records) insert(count int, statement string) {
	const step = 10_000
	for from := 1; from <= count; from += step {
		must(r.db.Exec(fmt.Sprintf("WITH RECURSIVE n(i) AS (SELECT %d UNION ALL SELECT i + 1 FROM n WHERE i < %d) %s",
			from, min(from+step-1, count), statement)))
	}
}

// digits spells i in 26 characters, as long as the random part of an id.
const digits = `'0000000000000000' || (1000000000 + i)`

// addStops begins the log with stops that stay live for a day.
func (r records) addStops(count int) {
	if count == 0 {
		return
	}
	now := time.Now()
	r.insert(count, fmt.Sprintf(`INSERT INTO stops (number, kind, target, until, mark, created_ms)
		SELECT i, 'delegation', 'dlg_' || %s, %d, 'seeded', %d FROM n`, digits, now.Add(24*time.Hour).Unix(), now.UnixMilli()))
	must(r.db.Exec(`UPDATE state SET head = $1, labelled = $1, mark = 'seeded'`, count))
}

// addSiblings copies a delegation under new ids and agents.
func (r records) addSiblings(of string, count int) {
	r.insert(count, fmt.Sprintf(`INSERT INTO delegations (id, path, parent, lead, agent, subject, name, intent, granted, chain,
		supervised, generation, epoch, created_ms, ends, refresh_hash)
		SELECT id || (1000000000 + i), path || (1000000000 + i), parent, lead, agent || (1000000000 + i), subject, name, intent, granted, chain,
		supervised, generation, epoch, created_ms, ends, refresh_hash FROM n CROSS JOIN delegations WHERE id = '%s'`, of))
}

// stamped reports whether the authority has marked all that its stops halted.
func (r records) stamped() bool {
	var behind int
	ok(r.db.QueryRow(`SELECT head - labelled FROM state`).Scan(&behind))
	return behind == 0
}
