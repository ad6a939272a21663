package ir_test

import (
	"testing"

	"modelc.dev/modelc/ir"
)

func TestTextRoundTrip(t *testing.T) {
	const text = `func @0(%0: f32[s0,4,4], %1: f32[]) {
  %2 = mul %0, %1 : f32[s0,4,4]
  return %2
}
func @1(%0: f32[s0,4,8], %1: weight f32[], %2: f32[1,s1,3], %3: weight f32[3,3,5], %4: weight f32[5]) {
  %5 = attention %0, %0, %0, %1 {score=@0 zeronan=true} : f32[s0,4,8]
  %6 = literal {dtype=f32 float=-Inf} : f32[]
  %7 = max %5, %6 : f32[s0,4,8]
  %8 = conv %2, %3, %4 {groups=1 strides=[2] dilations=[1] low=[0] high=[0]} : f32[1,div(s1+1,2)-1,5]
  %9 = literal {dtype=f32 float=-0} : f32[]
  return %7, %8, %9
}
`
	f, err := ir.Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	if err := ir.Verify(f); err != nil {
		t.Fatal(err)
	}
	if got := ir.MapSizes(f, func(d ir.Dim) ir.Dim { return d }).String(); got != text {
		t.Errorf("printed as\n%s", got)
	}
}
