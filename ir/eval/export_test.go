package eval

// StreamInChunks is Stream with a chosen number of elements at a time.
var StreamInChunks = stream
