package remote

import (
	"slices"
	"testing"

	repb "github.com/bazelbuild/remote-apis/build/bazel/remote/execution/v2"
	"github.com/google/go-cmp/cmp"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

func TestBatches(t *testing.T) {
	for name, c := range map[string]struct {
		adjust func(*reapi)
		sizes  []int
		want   map[string]int
	}{
		"the server's limit": {nil, append(slices.Repeat([]int{3000}, 9), 10_001),
			map[string]int{"GetCapabilities": 1, "GetActionResult": 10, "BatchReadBlobs": 3, "Read": 1}},
		"gRPC's limit, and no instance": {func(s *reapi) { s.instance, s.capabilities.MaxBatchTotalSizeBytes = "", 0 },
			append(slices.Repeat([]int{900_000}, 6), 5<<20),
			map[string]int{"GetCapabilities": 1, "GetActionResult": 7, "BatchReadBlobs": 3, "Read": 1}},
	} {
		t.Run(name, func(t *testing.T) {
			s, e := startREAPI(t, c.adjust), sized(c.sizes...)
			put(t, s.options(), e, "")
			s.takeCalls()
			get(t, s.options(), e, len(e), "")
			if diff := cmp.Diff(c.want, s.takeCalls()); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestCapabilities(t *testing.T) {
	for warning, c := range map[string]struct {
		adjust   func(*reapi)
		uploaded int
	}{
		"does not let this client": {func(s *reapi) { s.capabilities.ActionCacheUpdateCapabilities = nil }, 0},
		"does not cache by":        {func(s *reapi) { s.capabilities.DigestFunctions[0] = repb.DigestFunction_BLAKE3 }, 0},
		"past the 500":             {func(s *reapi) { s.capabilities.MaxCasBlobSizeBytes = 500 }, 1},
	} {
		if n := put(t, startREAPI(t, c.adjust).options(), sized(10, 1000), warning); n != c.uploaded {
			t.Errorf("%s: uploaded %d entries, want %d", warning, n, c.uploaded)
		}
	}
}

func TestEachCallFails(t *testing.T) {
	failing := func(method string) *reapi {
		return startREAPI(t, func(s *reapi) {
			s.before = func(called string) error {
				if called == method {
					return status.Error(codes.Unavailable, secret)
				}
				return nil
			}
		})
	}
	for method, size := range map[string]int{"GetCapabilities": 1, "FindMissingBlobs": 1, "BatchUpdateBlobs": 1, "Write": 1 << 20, "UpdateActionResult": 1} {
		s := failing(method)
		put(t, s.options(), sized(size), "it answered Unavailable")
		get(t, s.options(), sized(size), 0, "")
	}
	for method, size := range map[string]int{"BatchReadBlobs": 1, "Read": 1 << 20} {
		s := failing(method)
		put(t, s.options(), sized(size), "")
		get(t, s.options(), sized(size), 0, "it answered Unavailable")
	}
}

func TestEndlessStream(t *testing.T) {
	s, e := startREAPI(t, func(s *reapi) { s.endless = true }), sized(100_000)
	put(t, s.options(), e, "")
	get(t, s.options(), e, 0, errDamaged.Error())
}

func TestWriteThatAnotherClientFinished(t *testing.T) {
	s, e := startREAPI(t, func(s *reapi) { s.forgetful = true }), sized(5<<20)
	put(t, s.options(), e, "")
	put(t, s.options(), e, "")
	if n := s.takeCalls()["Write"]; n != 2 {
		t.Errorf("%d streams were written, want 2", n)
	}
	get(t, s.options(), e, 1, "")
}
