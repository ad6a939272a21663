package remote

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/google/uuid"
	"google.golang.org/genproto/googleapis/bytestream"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// chunkSize is the data in one message of an upload: small enough for any server, and large enough to hide framing.
const chunkSize = 64 << 10

// resource returns a blob's name for the ByteStream service, in which an empty instance name has no slash.
func (s *grpcServer) resource(folder string, id blobID) string {
	return strings.TrimPrefix(fmt.Sprintf("%s/%s/%s/%d", s.instance, folder, id.hash, id.size), "/")
}

func (s *grpcServer) readStream(ctx context.Context, id blobID, got func(blobID, []byte)) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := s.streams.Read(ctx, &bytestream.ReadRequest{ResourceName: s.resource("blobs", id)})
	var data []byte
	for err == nil && int64(len(data)) <= id.size {
		var chunk *bytestream.ReadResponse
		chunk, err = stream.Recv()
		data = append(data, chunk.GetData()...)
	}
	if errors.Is(err, io.EOF) {
		return deliver(id, data, codes.OK, got)
	}
	return deliver(id, data, status.Code(err), got)
}

func (s *grpcServer) writeStream(ctx context.Context, b blob) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := s.streams.Write(ctx)
	if err != nil {
		return refusal(status.Code(err))
	}
	name := s.resource("uploads/"+uuid.NewString()+"/blobs", b.blobID)
	var sent int64
	for chunk := range slices.Chunk(b.data, chunkSize) {
		end := sent + int64(len(chunk))
		// A server that has the blob ends the call early, and only its reply tells that from a failure.
		if stream.Send(&bytestream.WriteRequest{ResourceName: name, WriteOffset: sent, Data: chunk, FinishWrite: end == b.size}) != nil {
			break
		}
		sent = end
	}
	reply, err := stream.CloseAndRecv()
	if err != nil {
		return refusal(status.Code(err))
	}
	if reply.GetCommittedSize() != b.size {
		return fmt.Errorf("it kept %d bytes of %d", reply.GetCommittedSize(), b.size)
	}
	return nil
}
