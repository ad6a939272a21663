package loader

import (
	"fmt"
	"unsafe"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"
)

// This file mirrors modelc.h.

const (
	symbolPrefix = "modelc1_"
	maxRank      = 32
)

type cError [1024]byte

type cTensor struct {
	data                *byte
	bytes               uintptr
	device, dtype, rank int32
	shape               [maxRank]int64
}

type cOptions struct {
	weights                *byte
	threads, deviceOrdinal int32
	_, _                   uintptr // parallel_for, user
}

type cTensorInfo struct {
	name, typ                *byte
	shape                    *int64
	rank, dtype, sizedByData int32
}

type cEntryInfo struct {
	name                    *byte
	inputs, outputs         *cTensorInfo
	inputCount, outputCount int32
}

type cModelInfo struct {
	entries     *cEntryInfo
	_           uintptr // devices
	entryCount  int32
	_           int32 // device_count
	launchCount int32
	threads     int32
}

// api holds the functions of one library.
type api struct {
	load           func(program uintptr, options *cOptions, model *uintptr, e *cError) Status
	unload         func(model uintptr)
	describe       func(model uintptr) *cModelInfo
	contextCreate  func(model, streams uintptr, context *uintptr, e *cError) Status
	contextDestroy func(context uintptr)
	outputShapes   func(context uintptr, entry int32, inputs, outputs *cTensor, e *cError) Status
	profile        func(context uintptr, times *LaunchTime)
	run            uintptr // is timed, so it is called without the reflection that a registered function costs
}

func (a *api) bind(library uintptr) error {
	for name, target := range map[string]any{
		"load": &a.load, "unload": &a.unload, "describe": &a.describe, "context_create": &a.contextCreate,
		"context_destroy": &a.contextDestroy, "output_shapes": &a.outputShapes, "profile": &a.profile, "run": nil,
	} {
		address, err := purego.Dlsym(library, symbolPrefix+name)
		switch {
		case err != nil:
			return fmt.Errorf("not a library from this version of modelc: %w", err)
		case target == nil:
			a.run = address
		default:
			purego.RegisterFunc(target, address)
		}
	}
	return nil
}

func (e *cError) check(s Status) error {
	if s == 0 {
		return nil
	}
	return &Error{s, unix.ByteSliceToString(e[:])}
}

func tensorInfos(first *cTensorInfo, count int32) []TensorInfo {
	infos := make([]TensorInfo, count)
	for i, t := range unsafe.Slice(first, count) {
		infos[i] = TensorInfo{
			Name: unix.BytePtrToString(t.name), Type: unix.BytePtrToString(t.typ), DType: uint8(t.dtype),
			Shape: append([]int64{}, unsafe.Slice(t.shape, t.rank)...), SizedByData: t.sizedByData != 0,
		}
	}
	return infos
}
