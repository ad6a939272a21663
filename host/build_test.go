package host

import (
	"testing"

	"modelc.dev/modelc/internal/testenv"
)

// BenchmarkRebuild times builds in which nothing has changed.
func BenchmarkRebuild(b *testing.B) {
	b.Setenv("MODELC_PLUGIN_PATH", testenv.Bin(b))
	for _, name := range []string{"bert", "resnet50"} {
		b.Run(name, func(b *testing.B) {
			b.Setenv("MODELC_CACHE_DIR", b.TempDir())
			o := Options{Model: testenv.Model(b, name, "dynamo-inline"), Output: b.TempDir()}
			build := func() {
				if err := Build(b.Context(), o, nil); err != nil {
					b.Fatal(err)
				}
			}
			build()
			b.ReportAllocs()
			for b.Loop() {
				build()
			}
		})
	}
}
