package plan

import "modelc.dev/modelc/ir"

func build(*ir.Module, Options) *Plan {
	ir.Failf("planning is not written yet")
	return nil
}
