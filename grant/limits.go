package grant

import "time"

const day = 24 * time.Hour

// What a ceiling gets where it is silent.
const (
	defaultTier   = Critical
	defaultDepth  = 3
	defaultTTL    = 8 * time.Hour
	defaultPeriod = day
)

// defaultOnwardTTL bounds a hop that ends with its call, should nobody close it.
const defaultOnwardTTL = 5 * time.Minute

// Bounds on a grant. Requests come from agents, so each bounds the work that
// one of them can cause.
const (
	// A thousand tools with a kilobyte of limits each. YAML aliases count at their
	// expanded size.
	maxGrantBytes = 1 << 20
	// Room for a dozen levels of `fields`, and still within the nesting that a
	// token may have.
	maxNesting = 32
	// Entries of one list or mapping, such as `tools`. Narrowing compares two
	// lists pair by pair.
	maxEntries = 2000

	maxNameBytes     = 63  // verifiers and budgets: one DNS label
	maxScopeBytes    = 256 // some providers' scopes are URLs
	maxGroupBytes    = 256 // some directories give a group's whole path
	maxAudienceBytes = 512
	maxToolBytes     = 256 // a verifier's name and MCP's 128 characters, with room

	maxDepth     = 16 // every hop adds a link to the token
	maxApprovals = 16 // more people than ever sign off one call
	maxApprovers = 16 // of one tool; each is a group of any size

	minDuration = time.Second // tokens count in seconds
	maxTTL      = 90 * day    // a forgotten delegation ends within a quarter
	maxPeriod   = 366 * day   // a yearly budget
)

// Bounds on a call.
const (
	// Arguments carry whole files. They are scanned in place, not built into a tree.
	maxArgsBytes = 16 << 20
	// Windows' longest path; common servers stop far earlier on URLs.
	maxPathBytes    = 32 << 10
	maxAddressBytes = 254 // RFC 5321

	// A number's digits plus the size of its exponent. Comparing 1e999999999
	// exactly would take gigabytes; a 256-bit integer has 78 digits.
	maxNumberDigits = 100
	maxNumberBytes  = maxNumberDigits + 28 // with sign, point and exponent

	// The work of one check or narrowing. It is room for a thousand globs on a
	// thousand paths, or for a few dozen on all the files of a large project.
	maxSteps = 32_000_000
)

// Bounds on an error, which travels in HTTP headers and logs.
const (
	maxQuotedBytes = 200
	maxRuleBytes   = 800 // a starter grant's commands
	maxListedNames = 8
)
