package remote

import (
	"errors"

	repb "github.com/bazelbuild/remote-apis/build/bazel/remote/execution/v2"
	"google.golang.org/protobuf/proto"

	"modelc.dev/modelc/cache"
	"modelc.dev/modelc/cache/digest"
)

// entryFormat is part of every action, so that changing what an entry holds leaves the old ones unread.
const entryFormat = "1"

// errDamaged is about one entry or blob, and says nothing of the server's other answers.
var errDamaged = errors.New("an entry is damaged or belongs to another key")

// A blobID names a blob as the Remote Execution API does. Unlike the API's message, it is comparable.
type blobID struct {
	hash digest.Digest
	size int64
}

// A blob is some bytes with their ID.
type blob struct {
	blobID
	data []byte
}

func newBlob(data []byte) blob { return blob{blobID{digest.Of(data), int64(len(data))}, data} }

func (id blobID) proto() *repb.Digest {
	return &repb.Digest{Hash: id.hash.String(), SizeBytes: id.size}
}

func parseID(d *repb.Digest) (blobID, error) {
	id := blobID{size: d.GetSizeBytes()}
	if id.size < 0 || id.hash.UnmarshalText([]byte(d.GetHash())) != nil {
		return blobID{}, errDamaged
	}
	return id, nil
}

// An action is a key in the API's terms: a command, never run, with one output file that is named by the key's ID.
// The name ties a result to its key, and the key's text stays on this machine.
type action struct {
	path             string
	message, command blob
}

func newAction(key cache.Key) action {
	a := action{path: key.ID().String()}
	a.command = encode(&repb.Command{Arguments: []string{"modelc", entryFormat}, OutputPaths: []string{a.path}})
	a.message = encode(&repb.Action{CommandDigest: a.command.proto(), InputRootDigest: encode(&repb.Directory{}).proto()})
	return a
}

// result returns the entry which says that the action produced output.
func (a action) result(output blobID) *repb.ActionResult {
	return &repb.ActionResult{OutputFiles: []*repb.OutputFile{{Path: a.path, Digest: output.proto()}}}
}

// output is the inverse of result. It ignores what servers may add, such as the name of the uploader.
func (a action) output(result *repb.ActionResult) (blobID, error) {
	files := result.GetOutputFiles()
	if result.GetExitCode() != 0 || len(files) != 1 || files[0].GetPath() != a.path {
		return blobID{}, errDamaged
	}
	return parseID(files[0].GetDigest())
}

func encode(m proto.Message) blob {
	data, err := proto.MarshalOptions{Deterministic: true}.Marshal(m)
	if err != nil {
		panic(err) // Only a string that is not UTF-8 can fail, and ours are ASCII.
	}
	return newBlob(data)
}
