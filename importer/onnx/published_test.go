package onnx_test

import (
	"testing"

	"modelc.dev/modelc/importer"
	"modelc.dev/modelc/importer/onnx"
	"modelc.dev/modelc/internal/testenv"
)

func TestPublishedModel(t *testing.T) {
	path := testenv.Model(t, "minilm", "published")
	for want, d := range map[string]dims{
		"[batch_size=0.. sequence_length=0..512] [i64[s0,s1] i64[s0,s1] i64[s0,s1]] [f32[s0,s1,384]]": nil,
		"[] [i64[1,128] i64[1,128] i64[1,128]] [f32[1,128,384]]":                                      {"batch_size": {Min: 1, Max: 1}, "sequence_length": {Min: 128, Max: 128}},
	} {
		m, err := onnx.Import(path, importer.Options{Dims: d})
		check(t, err)
		wantSignature(t, m, want)
	}
}

func BenchmarkImportBERT(b *testing.B) {
	file, err := importer.OpenFile(testenv.Model(b, "bert", "dynamo-inline"))
	if err != nil {
		b.Fatal(err)
	}
	defer file.Close()
	counted := &countingFile{File: file}
	for b.Loop() {
		if _, err := onnx.Import("bert", importer.Options{Open: func(string) (importer.File, error) { return counted, nil }}); err != nil {
			b.Fatal(err)
		}
	}
	b.ReportMetric(float64(counted.reads)/float64(b.N), "reads/op")
	b.ReportMetric(float64(counted.bytes)/float64(b.N), "read-B/op")
}
