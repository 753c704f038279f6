package draft

import (
	"slices"

	"github.com/mandat/mandat/internal/text/lazy"
)

var (
	// What issuers put in front of their keys, and how a password follows its name.
	markedSecret = lazy.Regexp(`(^|[^A-Za-z0-9])((sk|pk|rk)[-_](live|test|proj|ant)[-_]|sk-\w{12}|gh[pousr]_\w{8}|github_pat_|glpat-|` +
		`xox[a-z]-|whsec_|(AKIA|ASIA)[A-Z0-9]{12}|AIza[\w-]{12}|eyJ[\w-]{8,}\.|(hf|npm)_[A-Za-z0-9]{20})|-----BEGIN|` +
		`(?i:\b(bearer|basic) [\w.~+/=-]*\d|(pass|password|passwd|pwd|secret|token|key|[?&](sig|signature|auth|code))=[^\s&]|://[^/\s]*:[^/\s]*@)`)
	// Accounts whose ids are as random as a key.
	publicID   = lazy.Regexp(`^"?(0x[0-9A-Fa-f]{40}|bc1[a-z0-9]{39,59}|(acct|ba|card|cus|pm)_[A-Za-z0-9]{1,32})"?$`)
	longRun    = lazy.Regexp(`[A-Za-z0-9+]{20,}`)
	cardNumber = lazy.Regexp(`^[3-6]\d{3}([ -]?\d{4}){2}[ -]?\d{3,4}$`)
)

// looksSecret reports whether text may hold a key, a token or a password. Such
// text never enters a draft, which people commit and tokens carry.
func looksSecret(text string) bool {
	if markedSecret().MatchString(text) || cardNumber().MatchString(text) {
		return true
	}
	return slices.ContainsFunc(longRun().FindAllString(text, -1), isRandom) && !publicID().MatchString(text)
}

// namesSecret also holds for password_again and token_value.
func namesSecret(name string) bool {
	return kindOfName(name) == Secret || slices.ContainsFunc(wordsOf(name), func(word string) bool { return kindsByWord[word] == Secret })
}

// isRandom tells a generated string from words and account numbers, by how
// often it changes between digits, capitals and small letters.
func isRandom(run string) bool {
	changes := 0
	for i := 1; i < len(run); i++ {
		if from, to := class(run[i-1]), class(run[i]); from != to && (from != 'A' || to != 'a') { // a capital starts a word
			changes++
		}
	}
	return changes*4 >= len(run)
}

func class(c byte) byte {
	switch {
	case c >= 'a':
		return 'a'
	case c >= 'A':
		return 'A'
	}
	return '0'
}
