package cuda

import (
	"fmt"
	"math"

	"modelc.dev/modelc/codegen"
)

// A tile is the schedule of a product.
type tile struct {
	rows, columns int64 // of the result, for one block
	down, across  int64 // how many warps share those
	depth         int64 // of one step
	stages        int64 // how many steps' operands shared memory holds
	lag           int64 // how many steps' products may still be running on Hopper when the next starts
	copiers       int64 // how many more warps do nothing but copy; with none, all warps copy
	split         int64 // how many blocks share the depth
}

func (t tile) threads() int64 { return t.down * t.across * warp }

// slabs returns how many times 64 rows each group of four warps takes to tensor cores.
func (t tile) slabs() int64 { return t.rows / t.down / 16 }

// layouts returns how a step's pieces of the operands lie in shared memory, where no two lanes meet in a bank.
func (g target) layouts(t tile) (left, right tileCopy) {
	if g.tensorCores() {
		left = tileCopy{lines: t.rows, chunks: 8, stride: 128, swizzled: true}
		return left, tileCopy{lines: t.columns, chunks: 8, stride: 128, swizzled: true, interleave: g.chunk}
	}
	left = tileCopy{lines: t.rows, chunks: t.depth / 4, stride: 4*t.depth + 16}
	return left, tileCopy{lines: t.depth, chunks: t.columns / 4, stride: 4 * t.columns}
}

func (g target) sharedBytes(t tile) int64 {
	left, right := g.layouts(t)
	return t.stages * (left.bytes() + right.bytes())
}

// resident returns how many blocks should fit in a processor at once.
func (g target) resident(t tile) int64 {
	registers := t.rows*t.columns/t.threads() + 48
	if !g.tensorCores() {
		registers = t.rows*t.columns/t.threads()*3/2 + 64
	}
	return max(min(65536/(registers*(t.threads()+t.copiers*warp)), (g.shared+1024)/(g.sharedBytes(t)+1024)), 1)
}

// A problem is the size of a product, or a guess at it.
type problem struct {
	batch, rows, columns, depth int64
	splits                      bool // whether the depth may be split
}

// shapes returns the tiles to choose from, without their stages and split.
func (g target) shapes() (tiles []tile) {
	if g.tensorCores() {
		for _, s := range [][3]int64{{64, 32, 4}, {64, 64, 4}, {64, 128, 4}, {128, 64, 4}, {128, 64, 8}, {128, 96, 8}, {128, 128, 8}, {128, 192, 8}, {128, 256, 8}} {
			tiles = append(tiles, tile{rows: s[0], columns: s[1], down: s[2], across: 1, depth: 64})
		}
		return tiles
	}
	for _, s := range [][4]int64{{16, 64, 2, 2}, {32, 32, 4, 1}, {32, 64, 2, 2}, {64, 64, 2, 2}, {128, 64, 4, 1}, {64, 128, 2, 2}, {128, 128, 4, 2}} {
		tiles = append(tiles, tile{rows: s[0], columns: s[1], down: s[2], across: s[3], depth: 32})
	}
	return tiles
}

func (g target) chooseTile(p problem) (best tile) {
	if text := g.tuning["tile"]; text != "" {
		t := &best
		fmt.Sscanf(text, "%d-%d-%d-%d-%d-%d-%d-%d-%d", &t.rows, &t.columns, &t.down, &t.across, &t.depth, &t.stages, &t.lag, &t.split, &t.copiers)
		best.stages = max(min(best.stages, codegen.CeilDiv(p.depth, best.depth*best.split)), 1)
		if best.stages < codegen.CeilDiv(p.depth, best.depth*best.split) && best.stages-best.lag < 2 {
			panic("bad tile")
		}
		return best
	}
	least := math.Inf(1)
	for _, t := range g.shapes() {
		for _, t.split = range []int64{1, 2, 3, 4, 6, 8, 12, 16} {
			steps := codegen.CeilDiv(p.depth, t.depth*t.split)
			if t.split > 1 && (!p.splits || steps < 2) {
				continue
			}
			for _, t.stages = range []int64{3, 4, 6} {
				t := t
				if t.lag = 0; g.tensorCores() && t.stages > 3 {
					t.lag = 1
				}
				if p.splits {
					t.stages = min(t.stages, steps)
				}
				if cost := g.cycles(p, t); cost < least && g.sharedBytes(t) <= g.shared {
					best, least = t, cost
				}
			}
		}
	}
	return best
}

// cycles estimates how long a product takes.
func (g target) cycles(p problem, t tile) float64 {
	blocks := p.batch * codegen.CeilDiv(p.rows, t.rows) * codegen.CeilDiv(p.columns, t.columns) * t.split
	each := float64(codegen.CeilDiv(blocks, processors))
	waves := math.Ceil(each / float64(g.resident(t)))
	steps, area := float64(codegen.CeilDiv(p.depth, t.depth*t.split)), float64(t.rows*t.columns)
	rate := 3600.0
	if !g.tensorCores() {
		height, width := float64(t.rows/t.down/4), float64(t.columns/t.across/8)
		rate = 128 / (1.1 + 1.5*(height+width)/(height*width))
	}
	step := max(area*float64(t.depth)/rate, float64((t.rows+t.columns)*t.depth*g.operand.Size())/40)
	wait := 800 / float64(max(t.stages-1-t.lag, 1))
	total := steps*max(each*step, waves*wait) + waves*2000 + each*area/8
	if t.split > 1 {
		total += 3000 + float64(blocks)*area*8/2500
	}
	return total
}
