package remote

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	repb "github.com/bazelbuild/remote-apis/build/bazel/remote/execution/v2"
	"google.golang.org/genproto/googleapis/bytestream"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
)

const (
	// maxMessage is well under the 4 MiB that gRPC takes by default, which capabilities do not tell.
	maxMessage = 2 << 20
	// blobOverhead bounds what a batch holds for a blob besides its data: the digest, a status and framing.
	blobOverhead = 128
)

// A grpcServer speaks the caching part of the Remote Execution API.
type grpcServer struct {
	conn     *grpc.ClientConn
	instance string
	actions  repb.ActionCacheClient
	blobs    repb.ContentAddressableStorageClient
	streams  bytestream.ByteStreamClient

	once            sync.Once
	capabilities    *repb.CacheCapabilities
	capabilitiesErr error
}

func newGRPC(e *endpoint) (*grpcServer, error) {
	security := insecure.NewCredentials()
	if e.tls != nil {
		security = credentials.NewTLS(e.tls)
	}
	headers := grpcHeaders{}
	for name := range e.headers {
		headers[strings.ToLower(name)] = e.headers.Get(name)
	}
	conn, err := grpc.NewClient("dns:///"+e.url.Host, grpc.WithTransportCredentials(security), grpc.WithPerRPCCredentials(headers),
		grpc.WithUnaryInterceptor(censor), grpc.WithUserAgent("modelc"), grpc.WithDisableServiceConfig())
	if err != nil {
		return nil, err
	}
	return &grpcServer{
		conn: conn, instance: strings.Trim(e.url.Path, "/"), actions: repb.NewActionCacheClient(conn),
		blobs: repb.NewContentAddressableStorageClient(conn), streams: bytestream.NewByteStreamClient(conn),
	}, nil
}

// grpcHeaders implements credentials.PerRPCCredentials.
type grpcHeaders map[string]string

func (h grpcHeaders) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return h, nil
}

func (grpcHeaders) RequireTransportSecurity() bool { return false }

// A refusal is the status of a failed call, without the server's words.
type refusal codes.Code

func (r refusal) Error() string { return "it answered " + codes.Code(r).String() }

func refusalOf(code codes.Code) error {
	if code == codes.OK {
		return nil
	}
	return refusal(code)
}

// censor keeps the text of a call's error only if the call reached no server, when it tells why.
func censor(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
	var reached peer.Peer
	err := invoke(ctx, method, request, reply, conn, append(options, grpc.Peer(&reached))...)
	if err != nil && reached.Addr == nil {
		return errors.New(status.Convert(err).Message())
	}
	return refusalOf(status.Code(err))
}

// getCapabilities asks once. A build that finds nothing and uploads nothing never needs to.
func (s *grpcServer) getCapabilities(ctx context.Context) (*repb.CacheCapabilities, error) {
	s.once.Do(func() {
		all, err := repb.NewCapabilitiesClient(s.conn).GetCapabilities(ctx, &repb.GetCapabilitiesRequest{InstanceName: s.instance})
		s.capabilities, s.capabilitiesErr = all.GetCacheCapabilities(), err
		if err == nil && !slices.Contains(s.capabilities.GetDigestFunctions(), repb.DigestFunction_SHA256) {
			s.capabilitiesErr = errors.New("it does not cache by SHA-256")
		}
	})
	return s.capabilities, s.capabilitiesErr
}

func (s *grpcServer) uploadRules(ctx context.Context) (uploadRules, error) {
	c, err := s.getCapabilities(ctx)
	if err == nil && !c.GetActionCacheUpdateCapabilities().GetUpdateEnabled() {
		err = errors.New("it does not let this client update its action cache")
	}
	return uploadRules{maxSize: within(c.GetMaxCasBlobSizeBytes(), maxBytes), needsActions: true}, err
}

// within returns the lower of two limits, of which the server's is 0 if it has none.
func within(server, own int64) int64 {
	if server <= 0 {
		return own
	}
	return min(server, own)
}

func (s *grpcServer) getResult(ctx context.Context, action blobID) (*repb.ActionResult, error) {
	result, err := s.actions.GetActionResult(ctx, &repb.GetActionResultRequest{InstanceName: s.instance, ActionDigest: action.proto()})
	if errors.Is(err, refusal(codes.NotFound)) {
		return nil, nil
	}
	return result, err
}

func (s *grpcServer) putResult(ctx context.Context, action blobID, result *repb.ActionResult) error {
	_, err := s.actions.UpdateActionResult(ctx, &repb.UpdateActionResultRequest{InstanceName: s.instance, ActionDigest: action.proto(), ActionResult: result})
	return err
}

func (s *grpcServer) findMissing(ctx context.Context, ids []blobID) (map[blobID]bool, error) {
	missing := map[blobID]bool{}
	for ids := range slices.Chunk(ids, maxMessage/blobOverhead) {
		request := &repb.FindMissingBlobsRequest{InstanceName: s.instance}
		for _, id := range ids {
			request.BlobDigests = append(request.BlobDigests, id.proto())
		}
		reply, err := s.blobs.FindMissingBlobs(ctx, request)
		if err != nil {
			return nil, err
		}
		for _, d := range reply.GetMissingBlobDigests() {
			if id, err := parseID(d); err == nil {
				missing[id] = true
			}
		}
	}
	return missing, nil
}

func (s *grpcServer) readBlobs(ctx context.Context, ids []blobID, got func(blobID, []byte)) error {
	blobs := make([]blob, len(ids))
	for i, id := range ids {
		blobs[i].blobID = id
	}
	return s.transfer(ctx, blobs,
		func(ctx context.Context, batch []blob) error { return s.readBatch(ctx, batch, got) },
		func(ctx context.Context, b blob) error { return s.readStream(ctx, b.blobID, got) })
}

func (s *grpcServer) writeBlobs(ctx context.Context, blobs []blob) error {
	return s.transfer(ctx, blobs, s.writeBatch, s.writeStream)
}

// transfer moves blobs in parallel batches of the size that the server takes, and streams those that fit none.
func (s *grpcServer) transfer(ctx context.Context, blobs []blob, batch func(context.Context, []blob) error, stream func(context.Context, blob) error) error {
	c, err := s.getCapabilities(ctx)
	if err != nil {
		return err
	}
	limit := within(c.GetMaxBatchTotalSizeBytes(), maxMessage)
	var batches, large [][]blob
	var room int64
	for _, b := range blobs {
		size := b.size + blobOverhead
		if size > limit {
			large = append(large, []blob{b})
			continue
		}
		if size > room {
			batches, room = append(batches, nil), limit
		}
		batches[len(batches)-1], room = append(batches[len(batches)-1], b), room-size
	}
	return each(ctx, slices.Concat(large, batches), func(ctx context.Context, i int, blobs []blob) error {
		if i < len(large) {
			return stream(ctx, blobs[0])
		}
		return batch(ctx, blobs)
	})
}

func (s *grpcServer) readBatch(ctx context.Context, batch []blob, got func(blobID, []byte)) error {
	request := &repb.BatchReadBlobsRequest{InstanceName: s.instance}
	asked := map[blobID]bool{}
	for _, b := range batch {
		request.Digests, asked[b.blobID] = append(request.Digests, b.proto()), true
	}
	reply, err := s.blobs.BatchReadBlobs(ctx, request)
	if err != nil {
		return err
	}
	for _, r := range reply.GetResponses() {
		if id, err := parseID(r.GetDigest()); err == nil && asked[id] {
			if err := deliver(id, r.GetData(), codes.Code(r.GetStatus().GetCode()), got); err != nil {
				return err
			}
		}
	}
	return nil
}

// deliver acts on the end of one blob's read. Data that the server knows to be lost goes on to fail its check.
func deliver(id blobID, data []byte, code codes.Code, got func(blobID, []byte)) error {
	switch code {
	case codes.OK, codes.DataLoss:
		got(id, data)
	case codes.NotFound:
	default:
		return refusal(code)
	}
	return nil
}

func (s *grpcServer) writeBatch(ctx context.Context, batch []blob) error {
	request := &repb.BatchUpdateBlobsRequest{InstanceName: s.instance}
	for _, b := range batch {
		request.Requests = append(request.Requests, &repb.BatchUpdateBlobsRequest_Request{Digest: b.proto(), Data: b.data})
	}
	reply, err := s.blobs.BatchUpdateBlobs(ctx, request)
	if err != nil {
		return err
	}
	for _, r := range reply.GetResponses() {
		if err := refusalOf(codes.Code(r.GetStatus().GetCode())); err != nil {
			return err
		}
	}
	if len(reply.GetResponses()) != len(batch) {
		return fmt.Errorf("it confirmed %d blobs of %d", len(reply.GetResponses()), len(batch))
	}
	return nil
}

func (s *grpcServer) close() { s.conn.Close() }
