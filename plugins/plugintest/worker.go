package plugintest

import (
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"net"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"modelc.dev/modelc/ir"
	"modelc.dev/modelc/runtime/loader"
)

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

// Work serves the kit that listens at the given socket: it reads an Artifact and then requests, and answers each.
// Unlike a pipe, a socket is reached through any tool that wraps the process, and whatever that prints.
func Work(socket string) error {
	conn, err := net.Dial("unix", socket)
	if err != nil {
		return err
	}
	defer conn.Close()
	requests, answers := gob.NewDecoder(conn), gob.NewEncoder(conn)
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
	timeout  time.Duration
	kill     context.CancelFunc
	conn     net.Conn // nil once the worker is stopped
	requests *gob.Encoder
	answers  *gob.Decoder
	exited   chan struct{} // closed once status and printed are final
	status   error
	printed  bytes.Buffer
}

func startWorker(ctx context.Context, command []string, built Artifact, timeout time.Duration) (*worker, error) {
	socket := filepath.Join(filepath.Dir(built.Library), "socket")
	listener, err := net.Listen("unix", socket)
	if err != nil {
		return nil, err
	}
	life, kill := context.WithCancel(ctx)
	w := &worker{timeout: timeout, kill: kill, exited: make(chan struct{})}
	process := exec.CommandContext(life, command[0], slices.Concat(command[1:], []string{socket})...)
	process.Stdout, process.Stderr = &w.printed, &w.printed
	process.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // so that a wrapper's child is killed with it
	process.Cancel = func() error { return syscall.Kill(-process.Process.Pid, syscall.SIGKILL) }
	go func() {
		w.status = process.Run()
		_ = listener.Close() // which ends a wait for a process that never connected
		close(w.exited)
	}()
	watchdog := time.AfterFunc(timeout, kill)
	w.conn, err = listener.Accept()
	if watchdog.Stop(); err != nil {
		return nil, errors.Join(errors.New("no worker connected"), w.stop())
	}
	w.requests, w.answers = gob.NewEncoder(w.conn), gob.NewDecoder(w.conn)
	a, err := w.ask(built)
	if err == nil && a.Failure != "" {
		err = errors.Join(errors.New(a.Failure), w.stop())
	}
	if err != nil {
		return nil, fmt.Errorf("loading it: %w", err)
	}
	return w, nil
}

func (w *worker) alive() bool { return w != nil && w.conn != nil }

// run returns an error if the process died. It ends one whose device failed, as that may spoil all later runs.
func (w *worker) run(entry int, args []ir.Tensor) (answer, error) {
	a, err := w.ask(request{entry, args})
	if a.Status == loader.DeviceFailed {
		err = errors.Join(errors.New(a.Failure), w.stop())
	}
	return a, err
}

func (w *worker) ask(question any) (a answer, err error) {
	watchdog := time.AfterFunc(w.timeout, w.kill)
	if err = w.requests.Encode(question); err == nil {
		err = w.answers.Decode(&a)
	}
	if !watchdog.Stop() {
		_ = w.stop() // it was killed
		return answer{}, fmt.Errorf("there was no answer within %v", w.timeout)
	}
	if err != nil {
		return answer{}, errors.Join(errors.New("the process died"), w.stop())
	}
	return a, nil
}

// shownLines is enough for a sanitizer's first reports. A Go process that faults goes on to list every goroutine.
const shownLines = 24

// stop lets the process end in order. If it fails, as a sanitizer does that found a fault, the error has its output.
func (w *worker) stop() error {
	if w.conn != nil {
		_ = w.conn.Close()
		w.conn = nil
	}
	defer w.kill()
	defer time.AfterFunc(w.timeout, w.kill).Stop()
	if <-w.exited; w.status == nil {
		return nil
	}
	lines := strings.SplitN(w.printed.String(), "\n", shownLines+1)
	return fmt.Errorf("%w\n%s", w.status, strings.Join(lines[:min(len(lines), shownLines)], "\n"))
}
