package ir

import "fmt"

// An Error says why a graph cannot be built. Builders panic with one, so that a lowering reads as the
// formula it is; Try turns the panic back into an error at the package's boundary.
type Error struct{ Err error }

func (e *Error) Error() string { return e.Err.Error() }
func (e *Error) Unwrap() error { return e.Err }

// Failf abandons the enclosing Try with a message.
func Failf(format string, args ...any) { panic(&Error{fmt.Errorf(format, args...)}) }

// Try runs build and returns the Error that it failed with, if any. Other panics pass through.
func Try(build func()) (err error) {
	defer func() {
		switch r := recover().(type) {
		case nil:
		case *Error:
			err = r
		default:
			panic(r)
		}
	}()
	build()
	return nil
}

func require(ok bool, format string, args ...any) {
	if !ok {
		Failf(format, args...)
	}
}
