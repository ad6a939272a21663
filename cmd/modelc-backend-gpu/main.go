// Command modelc-backend-gpu is the GPU backend. modelc starts it when it needs it.
package main

import (
	"modelc.dev/modelc/plugins/gpu"
	"modelc.dev/modelc/plugins/sdk"
)

func main() { sdk.Serve(gpu.Backend{}) }
