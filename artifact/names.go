package artifact

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// reserved lists the words that look like identifiers but cannot serve as one: the keywords of C, C++ and
// Python, and the lower-case macros of compilers and standard headers.
var reserved = strings.Fields(`
	False None True alignas alignof and and_eq as asm assert async auto await bitand bitor bool break case catch
	char char16_t char32_t char8_t class co_await co_return co_yield compl complex concept const const_cast
	consteval constexpr constinit continue decltype def default del delete do double dynamic_cast elif else enum
	errno except explicit export extern false finally float for friend from global goto i386 if import in inline
	int is lambda linux long mutable namespace new noexcept nonlocal not not_eq nullptr operator or or_eq pass
	private protected public raise register reinterpret_cast requires restrict return short signed sizeof static
	static_assert static_cast stderr stdin stdout struct switch template this thread_local throw true try typedef
	typeid typename typeof union unix unsigned using virtual void volatile wchar_t while with xor xor_eq yield`)

// inUse lists the C++ names, C headers and Python modules that the bindings rely on, which a model would hide.
var inUse = strings.Fields(`
	Error Session Tensor View modelc std
	alloca ctype endian features locale pthread sched stddef stdint stdio stdlib string strings time wchar
	collections ctypes json math numpy os pathlib typing weakref`)

// maxIdentifier keeps every file name that holds an identifier under the usual limit of 255 bytes.
const maxIdentifier = 128

var (
	identifier = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_]*$`)
	separators = regexp.MustCompile(`[^A-Za-z0-9]+`)
)

func usable(name string) bool {
	return identifier.MatchString(name) && len(name) <= maxIdentifier && !slices.Contains(reserved, name)
}

// Identifier returns the word that stands for a model's name in file names, symbols, C++ and Python.
// A name that is an identifier in all of them stays as it is. Any other is cut down to one, and ends in part of
// its digest, so that "a/b" and "a-b" differ from each other and from "a_b".
func Identifier(name string) string {
	if usable(name) && !slices.Contains(inUse, name) {
		return name
	}
	sum := sha256.Sum256([]byte(name))
	return fmt.Sprintf("%s_%x", stem(name, "model"), sum[:4])
}

// Symbol returns the name under which the libraries of the model with the given Identifier export its program.
func Symbol(name string) string { return name + "_program" }

// WeightsDir returns the name of the weights folder of the model with the given Identifier.
func WeightsDir(name string) string { return name + ".weights" }

// stem returns the letters and digits of name, with prefix before them unless they begin with a letter.
// It leaves room for a suffix.
func stem(name, prefix string) string {
	s := strings.Trim(separators.ReplaceAllString(name, "_"), "_")
	if !identifier.MatchString(s) {
		s = prefix + "_" + s
	}
	return strings.TrimRight(s[:min(len(s), maxIdentifier-16)], "_")
}

// members returns a distinct identifier for each of names, none of which is among taken. They are in lower
// case, since macros mostly are not. A name that is usable as it is has the first claim to itself.
func members(names []string, prefix string, taken ...string) []string {
	used := map[string]bool{}
	for _, word := range taken {
		used[word] = true
	}
	ids := make([]string, len(names))
	claim := func(i int, id string) {
		if usable(id) && !used[id] {
			ids[i], used[id] = id, true
		}
	}
	for i, name := range names {
		if name == strings.ToLower(name) {
			claim(i, name)
		}
	}
	for i, name := range names {
		if ids[i] != "" {
			continue
		}
		base := strings.ToLower(stem(name, prefix))
		claim(i, base)
		for n := i; ids[i] == ""; n += len(names) {
			claim(i, fmt.Sprintf("%s_%d", base, n))
		}
	}
	return ids
}

// cString returns a string literal of C and C++ for any bytes. It is also safe inside a comment.
func cString(s string) string {
	var b strings.Builder
	for _, c := range []byte(s) {
		// A question mark could begin a trigraph, and a slash could open or close a comment.
		if c < ' ' || c > '~' || strings.IndexByte(`"\?/`, c) >= 0 {
			fmt.Fprintf(&b, `\%03o`, c)
		} else {
			b.WriteByte(c)
		}
	}
	return `"` + b.String() + `"`
}
