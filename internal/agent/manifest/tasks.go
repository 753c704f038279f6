package manifest

import (
	"maps"
	"slices"
	"strings"

	"github.com/mandat/mandat/internal/text/lazy"
)

var (
	plainName = lazy.Regexp(`^[A-Za-z][\w:./-]{0,47}$`)
	nameWord  = lazy.Regexp(`[A-Z]*[a-z0-9]+|[A-Z]+`)
	// Comments and messages run nothing.
	remark = lazy.Regexp(`(?m)(^|\s)@?#.*|\$\((error|warning|info) .*|\b(echo|printf) ("[^"\n]*"|'[^'\n]*'|[^;&|\n])*`)
	// The words after a runner may name other tasks.
	runner   = lazy.Regexp(`(?:\b(?:make|MAKE|just|task|mise|mix|npm|pnpm|yarn|bun|composer|run-[sp]|npm-run-all|concurrently|turbo)\b[)}]?|^@|\n@)([^;&|\n]*)`)
	taskWord = lazy.Regexp(`[\w:./*-]+`)
)

// words splits "test:unit" and "testUnit" alike.
func words(name string) []string {
	return strings.Fields(strings.ToLower(strings.Join(nameWord().FindAllString(name, -1), " ")))
}

// ordinary reports whether a task's name says that it builds, tests or lints.
func ordinary(name string) bool {
	if !plainName().MatchString(name) {
		return false
	}
	all := words(name)
	says := func(word string) bool { return slices.Contains(rules().Ordinary, word) }
	return (says(all[0]) || says(all[len(all)-1]) || says(strings.Join(all, ""))) &&
		!slices.ContainsFunc(all, func(word string) bool { return slices.Contains(rules().RiskyNames, word) })
}

// risks returns, for each task that does or leads to something risky, the words that say so.
func risks(bodies map[string][]string) map[string]string {
	names := slices.Sorted(maps.Keys(bodies))
	found, callers := map[string]string{}, map[string][]string{}
	var queue []string
	for _, name := range names {
		body := remark().ReplaceAllString(strings.Join(bodies[name], ""), " ")
		if risk := rules().riskyBody.FindString(body); risk != "" {
			found[name], queue = strings.Trim(risk, " \t\n\"'():;@&|+-"), append(queue, name)
		}
		for _, callee := range append(called(body, names), "pre"+name, "post"+name) {
			callers[callee] = append(callers[callee], name)
		}
	}
	for i := 0; i < len(queue); i++ {
		for _, caller := range callers[queue[i]] {
			if found[caller] == "" {
				found[caller], queue = found[queue[i]], append(queue, caller)
			}
		}
	}
	return found
}

// called returns the tasks that a body may run, by name or as "lint:*".
func called(body string, names []string) (callees []string) {
	seen := map[string]bool{}
	for _, match := range runner().FindAllStringSubmatch(body, -1) {
		for _, word := range taskWord().FindAllString(match[1], -1) {
			prefix, _, glob := strings.Cut(strings.TrimPrefix(word, ":"), "*")
			if !glob {
				callees = append(callees, prefix)
			} else if prefix != "" && !seen[prefix] {
				seen[prefix] = true
				for at, _ := slices.BinarySearch(names, prefix); at < len(names) && strings.HasPrefix(names[at], prefix); at++ {
					callees = append(callees, names[at])
				}
			}
		}
	}
	return callees
}
