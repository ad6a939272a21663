package sdk

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"modelc.dev/modelc/ir"
	"modelc.dev/modelc/plugins/sdk/wire"
)

// Unit returns the bytes of the job that the plugin receives and that a compile key must cover.
func (j *Job) Unit() ([]byte, error) {
	return marshal(&wire.Unit{Config: j.Config.encode(), Function: j.Func.String()})
}

// MarshalBinary returns d as the protocol encodes it.
func (d *Description) MarshalBinary() ([]byte, error) { return marshal(d.encode()) }

// UnmarshalBinary is the inverse of MarshalBinary.
func (d *Description) UnmarshalBinary(data []byte) error {
	var w wire.Description
	if err := proto.Unmarshal(data, &w); err != nil {
		return err
	}
	return d.decode(&w)
}

// MarshalBinary returns k as the protocol encodes it.
func (k *Kernel) MarshalBinary() ([]byte, error) { return marshal(k.encode()) }

// UnmarshalBinary is the inverse of MarshalBinary.
func (k *Kernel) UnmarshalBinary(data []byte) error {
	var w wire.Kernel
	if err := proto.Unmarshal(data, &w); err != nil {
		return err
	}
	return k.decode(&w)
}

func marshal(m proto.Message) ([]byte, error) {
	return proto.MarshalOptions{Deterministic: true}.Marshal(m)
}

func encodePairs(m map[string]string) []*wire.Pair {
	var pairs []*wire.Pair
	for _, key := range slices.Sorted(maps.Keys(m)) {
		pairs = append(pairs, &wire.Pair{Key: key, Value: m[key]})
	}
	return pairs
}

func decodePairs(pairs []*wire.Pair) map[string]string {
	m := map[string]string{}
	for _, p := range pairs {
		m[p.GetKey()] = p.GetValue()
	}
	return m
}

func (c Config) encode() *wire.Config {
	return &wire.Config{Target: c.Target, Precision: c.Precision, Options: encodePairs(c.Options)}
}

func decodeConfig(w *wire.Config) Config {
	return Config{w.GetTarget(), w.GetPrecision(), decodePairs(w.GetOptions())}
}

func (d *Description) encode() *wire.Description {
	w := &wire.Description{
		Target: d.Target, Ops: d.Ops, Selective: d.Selective, CpuFeatures: d.CPUFeatures,
		Tools: encodePairs(d.Tools), UsesCc: d.UsesCC, Driver: d.Driver, LinkFlags: d.LinkFlags,
	}
	for _, dtype := range d.DTypes {
		w.Dtypes = append(w.Dtypes, dtype.String())
	}
	for _, class := range d.Fuses {
		w.Fuses = append(w.Fuses, uint32(class))
	}
	return w
}

func (d *Description) decode(w *wire.Description) error {
	*d = Description{
		Target: w.GetTarget(), Support: ir.Support{Ops: w.GetOps(), Selective: w.GetSelective()},
		CPUFeatures: w.GetCpuFeatures(), Tools: decodePairs(w.GetTools()), UsesCC: w.GetUsesCc(),
		Driver: w.GetDriver(), LinkFlags: w.GetLinkFlags(),
	}
	for _, name := range w.GetDtypes() {
		dtype, ok := ir.ParseDType(name)
		if !ok {
			return fmt.Errorf("%q is not an element type", name)
		}
		d.DTypes = append(d.DTypes, dtype)
	}
	for _, class := range w.GetFuses() {
		d.Fuses = append(d.Fuses, ir.Class(class))
	}
	return nil
}

func (k *Kernel) encode() *wire.Kernel {
	return &wire.Kernel{
		Code: k.Code, Scratch: k.Scratch.String(), ThreadScratch: k.ThreadScratch.String(), Recipes: encodeFuncs(k.Recipes),
	}
}

func (k *Kernel) decode(w *wire.Kernel) error {
	var errs [3]error
	k.Code = w.GetCode()
	k.Scratch, errs[0] = ir.ParseDim(cmp.Or(w.GetScratch(), "0"))
	k.ThreadScratch, errs[1] = ir.ParseDim(cmp.Or(w.GetThreadScratch(), "0"))
	k.Recipes, errs[2] = decodeFuncs(w.GetRecipes())
	return errors.Join(errs[:]...)
}

func encodeFuncs(funcs []*ir.Func) []string {
	texts := make([]string, len(funcs))
	for i, f := range funcs {
		if f != nil {
			texts[i] = f.String()
		}
	}
	return texts
}

func decodeFuncs(texts []string) ([]*ir.Func, error) {
	funcs := make([]*ir.Func, len(texts))
	for i, text := range texts {
		if text == "" {
			continue
		}
		var err error
		if funcs[i], err = ir.Parse(text); err != nil {
			return nil, fmt.Errorf("function %d: %w", i, err)
		}
	}
	return funcs, nil
}
