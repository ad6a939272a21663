// Package wire is the generated code for backend.proto. Backends written in Go use package sdk instead.
package wire

//go:generate protoc --go_out=paths=source_relative:. --go-grpc_out=paths=source_relative:. backend.proto
