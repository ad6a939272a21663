package cache

import (
	"strconv"

	"modelc.dev/modelc/cache/digest"
)

// An ActionID is the digest of a Key.
type ActionID digest.Digest

// An OutputID is the digest of what an action produced.
type OutputID digest.Digest

func (id ActionID) String() string { return digest.Digest(id).String() }
func (id OutputID) String() string { return digest.Digest(id).String() }

// A Key lists all that an action's output depends on, as labelled lines that can be printed and compared:
//
//	action "compile"
//	unit 9f86d081...
//	plugin 60303ae2...
//
// Keys are values: each method returns a longer key and leaves its receiver as it was.
type Key struct{ text string }

// NewKey starts the key of an action of the given kind.
func NewKey(kind string) Key { return Key{}.With("action", kind) }

// With adds a line of text values. The label is a word of the program's, not of the user's.
func (k Key) With(label string, values ...string) Key {
	return Key{k.text + line(label, values) + "\n"}
}

// WithDigest adds a line for some content, which names tell from others of the same label.
func (k Key) WithDigest(label string, d digest.Digest, names ...string) Key {
	return Key{k.text + line(label, names) + " " + d.String() + "\n"}
}

// WithKey adds all the lines of another key.
func (k Key) WithKey(other Key) Key { return Key{k.text + other.text} }

func line(label string, values []string) string {
	text := []byte(label)
	for _, v := range values {
		text = strconv.AppendQuote(append(text, ' '), v)
	}
	return string(text)
}

// ID returns the key's digest.
func (k Key) ID() ActionID { return ActionID(digest.Of([]byte(k.text))) }

func (k Key) String() string { return k.text }
