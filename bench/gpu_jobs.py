"""What bench.gpu and its workers tell each other. It imports no framework, which would take seconds."""

from dataclasses import dataclass, field

SEQUENCE = 128
NAME = "net"  # of every artifact
READY = "worker: ready"
RESULT = "worker: result "

# Each model's inputs, with the names of their leading axes.
AXES: dict[str, dict[str, tuple[str, ...]]] = {
    "resnet50": {"image": ("batch",)},
    "bert": dict.fromkeys(("input_ids", "attention_mask", "token_type_ids"), ("batch", "sequence")),
}

# The batches and lengths at which the artifact with open sizes is checked. The first comes again after larger ones.
OPEN_SIZES = ((1, 128), (3, 77), (2, 1), (5, 200), (1, 512), (1, 128))

OURS = "modelc"
# The slowest to prepare comes last, as it is the first to be dropped for lack of time.
RIVALS = ("eager", "graphs", "compile")


@dataclass(frozen=True)
class Job:
    """One model at one batch size and precision."""

    model: str
    batch: int  # 0 leaves the sizes open
    precision: str
    folder: str  # of its artifact
    lock: str  # the file whose lock gives a process the device to itself
    device: str  # as PyTorch names it
    small: bool
    timed: bool
    rivals: list[str]
    rounds: int
    last_compile: float  # the time.time() after which no torch.compile starts

    @property
    def label(self) -> str:
        return f"{self.model} {f'batch {self.batch}' if self.batch else 'open sizes'} {self.precision}"


@dataclass
class Result:
    """By engine, the relative L2 error and the median milliseconds of a call."""

    errors: dict[str, float] = field(default_factory=dict)
    times: dict[str, float] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
