package cuda

import (
	"math"

	"modelc.dev/modelc/codegen"
)

// A tile is the schedule of a product.
type tile struct {
	rows, columns int64 // of the result, for one block
	down, across  int64 // how many warps share those
	stages        int64 // how many steps' operands shared memory holds
	split         int64 // how many blocks share the depth
}

// stepBytes is how much of a row's depth one step takes.
const stepBytes = 128

// The tiles to choose from, with the most stages that each has use for. Of some forty, these were the fastest
// for at least one of 68 products on an H100 or H200, but for the one of 16 rows, which wastes less on a single row.
var (
	floatTiles = []tile{
		{16, 64, 2, 2, 4, 1}, {32, 32, 4, 1, 4, 1}, {32, 64, 2, 2, 4, 1},
		{64, 64, 2, 2, 3, 1}, {128, 64, 4, 1, 2, 1}, {64, 128, 2, 2, 3, 1},
	}
	halfTiles = []tile{
		{64, 32, 4, 1, 9, 1}, {64, 64, 4, 1, 7, 1}, {64, 64, 4, 1, 3, 1}, {64, 128, 4, 1, 3, 1}, {128, 64, 4, 1, 3, 1},
		{128, 128, 8, 1, 3, 1}, {128, 128, 8, 1, 5, 1}, {128, 192, 8, 1, 5, 1}, {128, 256, 8, 1, 4, 1},
	}
)

// maxSplit bounds the loads that a thread has in flight when it adds partial sums.
const maxSplit = 18

func (t tile) threads() int64 { return t.down * t.across * warp }

// slabs returns how many times 64 rows each group of four warps takes to tensor cores.
func (t tile) slabs() int64 { return t.rows / t.down / 16 }

// depth returns how many terms a step adds to each sum.
func (d target) depth() int64 { return stepBytes / d.operand.Size() }

// lag returns how many steps' products may still be running on Hopper when the next starts. Each takes a stage.
func (d target) lag(t tile) int64 {
	if d.tensorCores() && t.stages > 3 {
		return 1
	}
	return 0
}

// layouts returns how a step's pieces of the operands lie in shared memory, where no two lanes meet in a bank.
func (d target) layouts(t tile) (left, right tileCopy) {
	const chunks = stepBytes / Alignment
	if d.tensorCores() {
		left = tileCopy{lines: t.rows, chunks: chunks, stride: stepBytes, swizzled: true}
		return left, tileCopy{lines: t.columns, chunks: chunks, stride: stepBytes, swizzled: true, interleaved: true}
	}
	left = tileCopy{lines: t.rows, chunks: chunks, stride: stepBytes + Alignment}
	return left, tileCopy{lines: d.depth(), chunks: t.columns / d.chunk, stride: 4 * t.columns}
}

func (d target) stageBytes(t tile) int64 {
	left, right := d.layouts(t)
	return left.bytes() + right.bytes()
}

// resident returns how many blocks should fit in a processor at once. The registers beside the sums are what
// ptxas needed in order not to spill.
func (d target) resident(t tile) int64 {
	sums := t.rows * t.columns / t.threads()
	registers := sums*3/2 + 64
	if d.tensorCores() {
		registers = sums + 48
	}
	return max(min(processorRegisters/(registers*t.threads()), processorShared/(t.stages*d.stageBytes(t)+reservedShared)), 1)
}

// A problem is the size of a product, or a guess at it.
type problem struct {
	batch, rows, columns, depth int64
	fixedDepth                  bool // the depth is no guess
	exact                       bool // nothing is
	splits                      bool // the rows are bounded, and with them the partial sums of a split
}

// blocksEach returns how many blocks the busiest processor gets.
func (p problem) blocksEach(t tile) int64 {
	return codegen.CeilDiv(p.batch*codegen.CeilDiv(p.rows, t.rows)*codegen.CeilDiv(p.columns, t.columns)*t.split, processors)
}

func (d target) steps(p problem, t tile) int64 { return codegen.CeilDiv(p.depth, d.depth()*t.split) }

// chooseTile returns the tile with the least estimated time.
func (d target) chooseTile(p problem) (best tile) {
	tiles, least := floatTiles, math.Inf(1)
	if d.tensorCores() {
		tiles = halfTiles
	}
	for _, t := range tiles {
		t.stages = min(t.stages, d.shared/d.stageBytes(t))
		for ; t.split == 1 || p.splits && t.split <= maxSplit && d.steps(p, t) > 1; t.split++ {
			if p.fixedDepth {
				t.stages = min(t.stages, d.steps(p, t))
			}
			if time := d.nanoseconds(p, t); time < least {
				best, least = t, time
			}
		}
	}
	return best
}

// costs are the nanoseconds that the parts of a product take.
type costs struct {
	sum, line float64 // in each step of a block: for each sum, and for each row or column that it copies
	latency   float64 // of a step's copy
	wave      float64 // to start the blocks that fit at once
	finish    float64 // for each sum at the end of a block
	alone     float64 // more for that, once in each wave, when no other block's steps hide it
	join      float64 // for the kernel that adds partial sums
	part      float64 // for each partial sum
}

// These are least-squares fits to 600 timings of those 68 products on an H100 and an H200. Among the tiles that were
// timed, they choose one that is on average within 3% of the fastest. The timings of f32 leave the cost of a wave
// open, so it is taken from the others.
var (
	floatCosts = costs{sum: 0.156, line: 0.82, latency: 300, wave: 675, finish: 0.002, alone: 0.144, join: 870, part: 0.00073}
	halfCosts  = costs{sum: 0.00585, line: 0.7, latency: 280, wave: 675, finish: 0.11, alone: 0.041, join: 1100, part: 0.0023}
)

func (d target) costs() costs {
	if d.tensorCores() {
		return halfCosts
	}
	return floatCosts
}

// blockTime returns for how many nanoseconds a block's steps keep a processor busy.
func (d target) blockTime(p problem, t tile) float64 {
	c := d.costs()
	return float64(d.steps(p, t)) * (c.sum*float64(t.rows*t.columns) + c.line*float64(t.rows+t.columns))
}

func (d target) nanoseconds(p problem, t tile) float64 {
	c, each, sums := d.costs(), p.blocksEach(t), float64(t.rows*t.columns)
	wave := c.wave + c.alone*sums
	if steps := d.steps(p, t); steps > t.stages {
		wave += float64(steps) * c.latency / float64(t.stages-1-d.lag(t))
	}
	total := float64(each)*(d.blockTime(p, t)+c.finish*sums) + float64(codegen.CeilDiv(each, d.resident(t)))*wave
	if t.split > 1 {
		total += c.join + c.part*float64(p.batch*t.split)*float64(p.rows)*float64(p.columns)
	}
	return total
}

// sharedBytes returns the shared memory to ask for. Blocks that start while the kernel before ends go wherever room
// comes free first, and can crowd a few processors. Where one block too many would cost more than an early start
// gains, each takes so much memory that a processor holds no more than its share.
func (d target) sharedBytes(p problem, t tile) int64 {
	const earlyStart = 3000 // nanoseconds; twice the most that it gained on an H200
	needed, spread := t.stages*d.stageBytes(t), processorShared/(p.blocksEach(t)+1)
	if d.early && p.exact && d.blockTime(p, t) > earlyStart && spread <= d.shared {
		return max(needed, spread)
	}
	return needed
}
