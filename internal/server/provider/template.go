package provider

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/text/lazy"
	"github.com/mandat/mandat/internal/wire/yamlfile"
)

// A Template is a permission's grant, in which ${user.CLAIM} may stand for one
// whole value or one path segment. A claim goes into the parsed tree, never
// into text, so it cannot change the grant's structure.
type Template struct {
	line int
	// sample is the grant with made-up claims, or the grant itself if it names none.
	sample grant.Request
	tree   *yaml.Node // nil if it names none
	claims []string   // that it names, in order
}

var (
	reference = lazy.Regexp(`\$\{user\.([^{}\s]+)\}`)
	// attempt also matches a misspelled reference, which must not pass for text.
	attempt = lazy.Regexp(`(?i)\$\{\s*user\b`)
	// The text that must come before a segment: a host is never a claim's to name.
	urlStart    = lazy.Regexp(`^[^/]+://[^/]+/`)
	serverStart = lazy.Regexp(`^[/\\]{2,}$`)
)

// UnmarshalYAML refuses a reference in any place where a claim could be more than a value.
func (t *Template) UnmarshalYAML(node *yaml.Node) error {
	sampled, err := fill(node, top, func(claim string, at place) (*yaml.Node, error) {
		t.tree, t.claims = node, append(t.claims, claim)
		return sampleOf(claim, at), nil
	})
	if err != nil {
		return err
	}
	var parsed yamlfile.Grant
	err = parsed.UnmarshalYAML(sampled)
	t.line, t.sample = node.Line, parsed.Request
	return err
}

// Fill returns the grant for a user. Its error holds no claim's value.
func (t *Template) Fill(claims Claims) (grant.Request, error) {
	if t.tree == nil {
		return t.sample, nil
	}
	filled, err := fill(t.tree, top, claims.value)
	if err != nil {
		return grant.Request{}, err
	}
	var parsed yamlfile.Grant
	if parsed.UnmarshalYAML(filled) != nil {
		return grant.Request{}, fmt.Errorf("a claim among %.200q does not fit its place in the grant at line %d", t.claims, t.line)
	}
	return parsed.Request, nil
}

// A place says what a node of a grant is, as far as claims are concerned.
type place int

const (
	closed place = iota // no claim may stand here or below
	top
	toolSet
	toolEntry
	namedRules
	rule
	literal
	number
	domain
	folder
	baseURL
)

// below has the place of each key's value. "" stands for any other key.
var below = map[place]map[string]place{
	top:        {"tools": toolSet, "budget": number},
	toolSet:    {"": toolEntry},
	toolEntry:  {"args": namedRules, "cases": toolEntry},
	namedRules: {"": rule},
	rule: {
		"each": rule, "fields": namedRules, "equals": literal, "one_of": literal, "none_of": literal,
		"min": number, "max": number, "max_length": number, "email_domain": domain, "path_under": folder, "url_under": baseURL,
	},
	literal: {"": literal},
	number:  {"": number},
}

// A source gives the value of a claim for a place.
type source func(claim string, at place) (*yaml.Node, error)

// fill copies a tree, with its aliases written out and its references replaced.
// Package yamlfile has bounded its depth and size.
func fill(n *yaml.Node, at place, value source) (*yaml.Node, error) {
	n = cmp.Or(n.Alias, n)
	if n.Kind == yaml.ScalarNode && attempt().MatchString(n.Value) {
		return fillText(n, at, value)
	}
	filled := &yaml.Node{Kind: n.Kind, Style: n.Style, Tag: n.Tag, Value: n.Value, Line: n.Line}
	for i, child := range n.Content {
		inner := at
		switch {
		case n.Kind == yaml.MappingNode && i%2 == 0:
			inner = closed
		case n.Kind == yaml.MappingNode:
			inner = cmp.Or(below[at][filled.Content[i-1].Value], below[at][""])
		}
		child, err := fill(child, inner, value)
		if err != nil {
			return nil, err
		}
		filled.Content = append(filled.Content, child)
	}
	return filled, nil
}

func fillText(n *yaml.Node, at place, value source) (*yaml.Node, error) {
	found := reference().FindAllStringSubmatchIndex(n.Value, -1)
	if err := checkReferences(n.Value, found, at); err != nil {
		return nil, fmt.Errorf("line %d: %.100q: %w", n.Line, n.Value, err)
	}
	if at != folder && at != baseURL {
		return value(n.Value[found[0][2]:found[0][3]], at)
	}
	text, done := "", 0
	for _, span := range found {
		segment, err := value(n.Value[span[2]:span[3]], at)
		if err != nil {
			return nil, err
		}
		text, done = text+n.Value[done:span[0]]+segment.Value, span[1]
	}
	return textNode(text + n.Value[done:]), nil
}

func checkReferences(text string, found [][]int, at place) error {
	if len(found) != len(attempt().FindAllStringIndex(text, -1)) {
		return errors.New("write a claim as ${user.CLAIM}")
	}
	switch at {
	case literal, number, domain:
		if found[0][0] != 0 || found[0][1] != len(text) {
			return errors.New("a claim must be the whole value here, with no text around it")
		}
	case folder, baseURL:
		for _, span := range found {
			before, after := text[:span[0]], text[span[1]:]
			switch {
			case at == baseURL && !urlStart().MatchString(before), serverStart().MatchString(before):
				return errors.New("a claim can be a segment of the path, but cannot name the host")
			case before != "" && !isSeparator(before[len(before)-1]), after != "" && !isSeparator(after[0]):
				return errors.New("a claim must be one whole segment of the path, between slashes")
			}
		}
	default:
		return errors.New("a claim can only be a value of equals, one_of, none_of, min, max, max_length, email_domain or budget, " +
			"or a path segment in path_under or url_under")
	}
	return nil
}

func isSeparator(c byte) bool { return strings.IndexByte(`/\`, c) >= 0 }
