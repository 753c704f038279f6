package draft

import (
	"errors"
	"os"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mandat/mandat/internal/agent/program"
	"github.com/mandat/mandat/internal/text/lazy"
	"github.com/mandat/mandat/internal/text/shell"
)

var (
	// Such places hold keys and settings, and what is written there may run later, outside the hooks.
	privatePlace = lazy.Regexp(`(?i)/\.|/(library|appdata)(/|$)|^([a-z]:)?/(private/)?(etc|boot|dev|proc|sys|run|var/(lib|run|spool)|windows)(/|$)`)
	// These hold others' code, which is harmless to read.
	packagePlace = lazy.Regexp(`(?i)/(node_modules|(site|dist)-packages|pkg/mod|registry/src|toolchains|gems|\.m2/repository)(/|$)`)
	programPlace = lazy.Regexp(`(?i)/(s?bin|(windows)?powershell)(/|$)|^([a-z]:)?/(usr|lib|opt|system|applications|program files)(/|$)`)
)

// addPlace lists the folder of a place that a host's tool reads or writes.
func (a *allower) addPlace(path keyPath, value jsontext.Value) error {
	place, use := unquote(value), useOf(path)
	a.because("%s is outside the folders that the agent may %s.", show(place), use)
	_, at := a.valuesAt(path.parent())
	dir, ok := a.folderFor(path, at, value)
	home, _ := splitPath(a.home)
	whole, _ := splitPath(place)
	isPrivate := privatePlace().MatchString(dir.String()) && !packagePlace().MatchString(dir.String())
	if isPrivate || dir.covers(home) {
		dir = whole.cutAt(isUnwritable)
	}
	info, err := os.Stat(place)
	isFile := dir.String() == whole.String() && (err != nil || !info.IsDir())
	if !ok || dir.volume == "" || dir.covers(home) || newFolders(at).isVast(dir) || isPrivate && !isFile {
		return errors.New("that folder may hold keys, or far more than one job needs. Have the agent name a file, or a folder further down")
	}
	if use == forReading {
		a.confineWrites(path)
	} else if err := a.mayWrite(path, dir.String()); err != nil {
		return err
	}
	a.addItem(path, encode(dir.String()))
	a.adds("%s %s%s", use, strconv.Quote(dir.String()), when(!isFile, ", and whatever is below it"))
	return nil
}

func (a *allower) mayWrite(path keyPath, dir string) error {
	if privatePlace().MatchString(dir) || packagePlace().MatchString(dir) || programPlace().MatchString(dir) {
		return a.refuse("settings and programs are kept in such places, and would run outside the hooks")
	}
	if path[2] == "cases" && path[3] != "0" { // a further case is for special places, and protects fewer names
		return errByHand
	}
	if _, name := argumentOf(path); name != "writes" {
		return nil
	}
	commands, _ := shell.Parse(unquote(a.call.Value("command")))
	for _, c := range commands {
		if program.Explain(c.Words, false).GuessesChange {
			return a.refuse("the hook does not know what %s does with these words, so each counts as a place that it changes", show(c.Words[0]))
		}
	}
	return nil
}

// confineWrites keeps a shell's writes to the folders at path, where only its reads have confined them so far.
func (a *allower) confineWrites(path keyPath) {
	folders := list(a.operands(path))
	for _, r := range a.routesTo(path) {
		args, name := argumentOf(r.path)
		if writes := args.to("writes", "each", "path_under"); name == "reads" && a.find(writes) == nil {
			a.set(writes, folders)
		}
	}
}
