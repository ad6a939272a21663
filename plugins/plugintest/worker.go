package plugintest

import (
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"time"

	"modelc.dev/modelc/ir"
	"modelc.dev/modelc/runtime/loader"
)

// A worker reads an Artifact and then requests from its standard input, and answers each on this descriptor,
// because a kernel or a driver may print.
const answersDescriptor = 3

type request struct {
	Entry int
	Args  []ir.Tensor
}

type answer struct {
	Outputs [][]ir.Tensor // of each call
	Failure string
	Status  loader.Status
}

// calls is how often a request runs in one context. The later ones meet what the first left in scratch memory,
// and may replay what it recorded.
const calls = 3

// Work serves the kit that started this process, until that closes its input.
func Work() error {
	requests, answers := gob.NewDecoder(os.Stdin), gob.NewEncoder(os.NewFile(answersDescriptor, "answers"))
	var built Artifact
	if err := requests.Decode(&built); err != nil {
		return err
	}
	model, err := loader.Open(built.Library, built.Symbol, loader.Options{})
	if err != nil {
		return answers.Encode(failure(err))
	}
	defer model.Close()
	for a := (answer{}); ; {
		var r request
		if err := answers.Encode(a); err != nil {
			return err
		}
		if err := requests.Decode(&r); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		a = serve(model, r)
	}
}

func serve(model *loader.Model, r request) answer {
	args := make([]loader.Tensor, len(r.Args))
	for i, t := range r.Args {
		args[i] = loader.Tensor{DType: uint8(t.DType), Shape: t.Shape, Data: t.Data}
	}
	call, err := model.Prepare(r.Entry, args)
	if err != nil {
		return failure(err)
	}
	defer call.Close()
	var a answer
	for range calls {
		if err := call.Run(); err != nil {
			return failure(err)
		}
		var outputs []ir.Tensor
		for _, t := range call.Outputs() {
			outputs = append(outputs, ir.Tensor{DType: ir.DType(t.DType), Shape: t.Shape, Data: t.Data})
		}
		a.Outputs = append(a.Outputs, outputs)
	}
	return a
}

func failure(err error) answer {
	a := answer{Failure: err.Error()}
	if e, ok := errors.AsType[*loader.Error](err); ok {
		a.Status = e.Status
	}
	return a
}

// A worker is a process that has loaded one artifact. A nil one is not alive.
type worker struct {
	process  *exec.Cmd
	timeout  time.Duration
	input    io.Closer
	output   *os.File
	requests *gob.Encoder
	answers  *gob.Decoder
	printed  bytes.Buffer
}

func startWorker(ctx context.Context, command []string, built Artifact, timeout time.Duration) (*worker, error) {
	output, theirs, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	w := &worker{process: exec.CommandContext(ctx, command[0], command[1:]...), timeout: timeout, output: output}
	w.process.ExtraFiles, w.process.Stdout, w.process.Stderr = []*os.File{theirs}, &w.printed, &w.printed
	input, err := w.process.StdinPipe()
	if err == nil {
		err = w.process.Start()
	}
	if err = errors.Join(err, theirs.Close()); err != nil {
		return nil, errors.Join(err, output.Close())
	}
	w.input, w.requests, w.answers = input, gob.NewEncoder(input), gob.NewDecoder(output)
	a, err := w.ask(built)
	if err == nil && a.Failure != "" {
		w.stop()
		err = errors.New(a.Failure)
	}
	if err != nil {
		return nil, fmt.Errorf("loading it: %w", err)
	}
	return w, nil
}

func (w *worker) alive() bool { return w != nil && w.process.ProcessState == nil }

// run returns an error if the process died. It ends one whose device failed, as that may spoil all later runs.
func (w *worker) run(entry int, args []ir.Tensor) (answer, error) {
	a, err := w.ask(request{entry, args})
	if a.Status == loader.DeviceFailed {
		w.stop()
	}
	return a, err
}

func (w *worker) ask(question any) (a answer, err error) {
	watchdog := w.watch()
	if err = w.requests.Encode(question); err == nil {
		err = w.answers.Decode(&a)
	}
	if !watchdog.Stop() {
		w.stop()
		return answer{}, fmt.Errorf("there was no answer within %v", w.timeout)
	}
	if err != nil {
		w.stop()
		const shown = 8 // lines; a Go process that faults goes on to list every goroutine
		lines := strings.SplitN(w.printed.String(), "\n", shown+1)
		return answer{}, fmt.Errorf("the process died (%v):\n%s", w.process.ProcessState, strings.Join(lines[:min(len(lines), shown)], "\n"))
	}
	return a, nil
}

// watch kills the process unless the timer is stopped in time.
func (w *worker) watch() *time.Timer {
	return time.AfterFunc(w.timeout, func() { _ = w.process.Process.Kill() })
}

// stop lets the process end in order, so that a sanitizer can make its report.
func (w *worker) stop() {
	if w.alive() {
		defer w.watch().Stop()
		_, _, _ = w.input.Close(), w.process.Wait(), w.output.Close()
	}
}
