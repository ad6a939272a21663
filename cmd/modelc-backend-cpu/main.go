// Command modelc-backend-cpu is the CPU backend. modelc starts it when it needs it.
package main

import (
	"modelc.dev/modelc/plugins/cpu"
	"modelc.dev/modelc/plugins/sdk"
)

func main() { sdk.Serve(cpu.Backend{}) }
