package remote

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	"fmt"
	"path"
	"regexp"
	"slices"
	"sync"
	"testing"

	repb "github.com/bazelbuild/remote-apis/build/bazel/remote/execution/v2"
	"google.golang.org/genproto/googleapis/bytestream"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
)

// A reapi is a cache that enforces what the Remote Execution API asks of clients.
type reapi struct {
	repb.UnimplementedActionCacheServer
	repb.UnimplementedContentAddressableStorageServer
	bytestream.UnimplementedByteStreamServer

	o            Options
	server       *grpc.Server
	instance     string
	capabilities *repb.CacheCapabilities
	before       func(method string) error // runs before each call
	endless      bool                      // Read repeats its blob for ever
	forgetful    bool                      // FindMissingBlobs denies having any

	mu    sync.Mutex
	files map[string]map[string][]byte // by folder, then by "HASH/SIZE"
	calls map[string]int
}

func startREAPI(t *testing.T, adjust func(*reapi)) *reapi {
	s := &reapi{
		instance: "team/models", before: func(string) error { return nil },
		files: map[string]map[string][]byte{"ac": {}, "cas": {}}, calls: map[string]int{},
		capabilities: &repb.CacheCapabilities{
			DigestFunctions:               []repb.DigestFunction_Value{repb.DigestFunction_SHA256},
			ActionCacheUpdateCapabilities: &repb.ActionCacheUpdateCapabilities{UpdateEnabled: true},
			MaxBatchTotalSizeBytes:        10_000,
		},
	}
	if adjust != nil {
		adjust(s)
	}
	l := listen(t)
	s.o = certified(t, fmt.Sprintf("grpcs://%s/%s", l.Addr(), s.instance))
	config, err := s.o.tlsConfig()
	must(t, err)
	config.ClientCAs, config.ClientAuth = config.RootCAs, tls.RequireAndVerifyClientCert
	s.server = grpc.NewServer(grpc.Creds(credentials.NewTLS(config)),
		grpc.UnaryInterceptor(func(ctx context.Context, request any, info *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
			if err := s.admit(ctx, info.FullMethod); err != nil {
				return nil, err
			}
			if request.(interface{ GetInstanceName() string }).GetInstanceName() != s.instance {
				return nil, errInvalid
			}
			return handle(ctx, request)
		}),
		grpc.StreamInterceptor(func(service any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handle grpc.StreamHandler) error {
			if err := s.admit(stream.Context(), info.FullMethod); err != nil {
				return err
			}
			return handle(service, stream)
		}))
	repb.RegisterCapabilitiesServer(s.server, s)
	repb.RegisterActionCacheServer(s.server, s)
	repb.RegisterContentAddressableStorageServer(s.server, s)
	bytestream.RegisterByteStreamServer(s.server, s)
	go func() { _ = s.server.Serve(l) }()
	t.Cleanup(s.stop)
	return s
}

var (
	errInvalid  = status.Error(codes.InvalidArgument, "")
	errNotFound = status.Error(codes.NotFound, "")
)

func (s *reapi) options() Options { return s.o }
func (s *reapi) stop()            { s.server.Stop() }

func (s *reapi) edit(_ *testing.T, folder string, change func([]byte) []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for name, data := range s.files[folder] {
		s.files[folder][name] = change(slices.Clone(data))
		if s.files[folder][name] == nil {
			delete(s.files[folder], name)
		}
	}
}

// admit repeats the credentials that it refuses, as careless servers do.
func (s *reapi) admit(ctx context.Context, method string) error {
	s.mu.Lock()
	s.calls[path.Base(method)]++
	s.mu.Unlock()
	if given := metadata.ValueFromIncomingContext(ctx, "authorization"); len(given) != 1 || given[0] != bearer && given[0] != basic {
		return status.Errorf(codes.Unauthenticated, "%q is not valid", given)
	}
	return s.before(path.Base(method))
}

// takeCalls returns the number of calls of each method since it was last called.
func (s *reapi) takeCalls() map[string]int {
	s.mu.Lock()
	defer s.mu.Unlock()
	calls := s.calls
	s.calls = map[string]int{}
	return calls
}

func nameOf(d *repb.Digest) string { return fmt.Sprintf("%s/%d", d.GetHash(), d.GetSizeBytes()) }

func (s *reapi) load(folder, name string) ([]byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if data, ok := s.files[folder][name]; ok {
		return data, nil
	}
	return nil, errNotFound
}

func (s *reapi) store(folder, name string, data []byte) error {
	if folder == "cas" && name != fmt.Sprintf("%x/%d", sha256.Sum256(data), len(data)) {
		return errInvalid
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.files[folder][name] = data
	return nil
}

func (s *reapi) has(d *repb.Digest) bool {
	_, err := s.load("cas", nameOf(d))
	return err == nil || d.GetSizeBytes() == 0
}

func (s *reapi) overLimit(size int64) bool {
	limit := s.capabilities.GetMaxBatchTotalSizeBytes()
	return limit > 0 && size > limit
}

func (s *reapi) GetCapabilities(context.Context, *repb.GetCapabilitiesRequest) (*repb.ServerCapabilities, error) {
	return &repb.ServerCapabilities{CacheCapabilities: s.capabilities}, nil
}

func (s *reapi) GetActionResult(_ context.Context, r *repb.GetActionResultRequest) (*repb.ActionResult, error) {
	data, err := s.load("ac", nameOf(r.ActionDigest))
	result := new(repb.ActionResult)
	_ = proto.Unmarshal(data, result) // What a test has mangled comes out empty or in part.
	return result, err
}

func (s *reapi) UpdateActionResult(_ context.Context, r *repb.UpdateActionResultRequest) (*repb.ActionResult, error) {
	var action repb.Action
	var command repb.Command
	data, _ := s.load("cas", nameOf(r.ActionDigest))
	_ = proto.Unmarshal(data, &action)
	data, _ = s.load("cas", nameOf(action.CommandDigest))
	_ = proto.Unmarshal(data, &command)
	for _, f := range r.ActionResult.OutputFiles {
		if !slices.Contains(command.OutputPaths, f.Path) || !s.has(f.Digest) || !s.has(action.InputRootDigest) {
			return nil, status.Error(codes.FailedPrecondition, "")
		}
	}
	r.ActionResult.ExecutionMetadata = &repb.ExecutedActionMetadata{Worker: "as bazel-remote adds"}
	return r.ActionResult, s.store("ac", nameOf(r.ActionDigest), encode(r.ActionResult).data)
}

func (s *reapi) FindMissingBlobs(_ context.Context, r *repb.FindMissingBlobsRequest) (*repb.FindMissingBlobsResponse, error) {
	missing := slices.DeleteFunc(r.BlobDigests, func(d *repb.Digest) bool { return s.has(d) && !s.forgetful })
	return &repb.FindMissingBlobsResponse{MissingBlobDigests: missing}, nil
}

func (s *reapi) BatchUpdateBlobs(_ context.Context, r *repb.BatchUpdateBlobsRequest) (*repb.BatchUpdateBlobsResponse, error) {
	var reply repb.BatchUpdateBlobsResponse
	var size int64
	for _, b := range r.Requests {
		if size += int64(len(b.Data)); s.overLimit(size) {
			return nil, errInvalid
		}
		outcome := status.Convert(s.store("cas", nameOf(b.Digest), b.Data)).Proto()
		reply.Responses = append(reply.Responses, &repb.BatchUpdateBlobsResponse_Response{Digest: b.Digest, Status: outcome})
	}
	return &reply, nil
}

func (s *reapi) BatchReadBlobs(_ context.Context, r *repb.BatchReadBlobsRequest) (*repb.BatchReadBlobsResponse, error) {
	var reply repb.BatchReadBlobsResponse
	var size int64
	for _, d := range slices.Backward(r.Digests) { // The API promises no order.
		if size += d.SizeBytes; s.overLimit(size) {
			return nil, errInvalid
		}
		data, err := s.load("cas", nameOf(d))
		reply.Responses = append(reply.Responses, &repb.BatchReadBlobsResponse_Response{Digest: d, Data: data, Status: status.Convert(err).Proto()})
	}
	return &reply, nil
}

// blobName returns the "HASH/SIZE" of a resource, or "" if it lacks the instance name or the given pattern after that.
func (s *reapi) blobName(resource, pattern string) string {
	m := regexp.MustCompile("^" + path.Join(s.instance, pattern) + `/([0-9a-f]{64}/\d+)$`).FindStringSubmatch(resource)
	if m == nil {
		return ""
	}
	return m[1]
}

func (s *reapi) Read(r *bytestream.ReadRequest, stream bytestream.ByteStream_ReadServer) error {
	data, err := s.load("cas", s.blobName(r.ResourceName, "blobs"))
	for again := true; again && err == nil; again = s.endless {
		for chunk := range slices.Chunk(data, 50_000) {
			err = stream.Send(&bytestream.ReadResponse{Data: chunk})
		}
	}
	return err
}

func (s *reapi) Write(stream bytestream.ByteStream_WriteServer) error {
	var data []byte
	for {
		r, err := stream.Recv()
		if err != nil || r.WriteOffset != int64(len(data)) {
			return errInvalid
		}
		name := s.blobName(r.ResourceName, "uploads/[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f-]{21}/blobs")
		if old, err := s.load("cas", name); err == nil && s.forgetful { // as if another client had just finished
			return stream.SendAndClose(&bytestream.WriteResponse{CommittedSize: int64(len(old))})
		}
		if data = append(data, r.Data...); r.FinishWrite {
			if err := s.store("cas", name, data); err != nil {
				return err
			}
			return stream.SendAndClose(&bytestream.WriteResponse{CommittedSize: int64(len(data))})
		}
	}
}
