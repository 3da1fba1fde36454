"""The CUDA source against the float64 torch path, on the CPU under sanitizers and on a GPU."""

import itertools
import re
import subprocess
from functools import cache

import pytest
import torch
from cases import TOLERANCE, assert_close, assert_identical, in_float64, random_inputs, run
from conftest import Backend
from emulation import ENVIRONMENT, KernelFault, build
from histlayer import soft_histogram
from histlayer.binning import BINNINGS
from histlayer.kernel import program, selection

EMULATED = Backend("cuda", "cpu")
# Every dtype with every binning. Warps and the parameters' dtype, also fixed at compile time, take turns.
VARIANTS = [
    program.Variant(dtype, dtype if index % 2 else torch.float32, warps, binning)
    for index, ((binning, dtype), warps) in enumerate(
        zip(itertools.product(BINNINGS, program.C_TYPES), itertools.cycle([1, 2, 8, 2, 7, 3, 4, 5, 6]))
    )
]


def variant_id(variant):
    return "-".join(str(part).removeprefix("torch.") for part in variant)


@pytest.mark.parametrize("variant", VARIANTS, ids=variant_id)
@pytest.mark.parametrize("seed", range(8))
def test_random_shapes_and_lengths_match_float64(kernel, variant, seed):
    torch.manual_seed(8 * VARIANTS.index(variant) + seed)

    def draw(low, high):
        return int(torch.randint(low, high + 1, ()))

    batch, tokens = draw(1, 3), draw(1, 50)
    features = variant.warps * program.SLICE - 8 * draw(0, 15)
    inputs = random_inputs(batch, tokens, features, draw(1, 16), variant.element, variant.parameter)
    # A large eps, because with one bin and a small one the gradient is all cancellation, in any fp32 arithmetic.
    options = {"windows": draw(1, 8 if draw(0, 1) else 60), "eps": 0.1, "binning": variant.binning}
    if draw(0, 2):
        options["lengths"] = [draw(0, tokens) for _ in range(batch)]
    assert_close(run(kernel, inputs, **options), in_float64(inputs, **options), TOLERANCE[variant.element])


@pytest.mark.parametrize("tokens", [15, 31, 63, 127, 300])
def test_long_windows_are_shared_by_teams_of_every_size(kernel, tokens):
    inputs, options = random_inputs(3, tokens), {"windows": 2, "lengths": [tokens, 1, tokens // 2]}
    assert_close(run(kernel, inputs, **options), in_float64(inputs, **options))


def test_more_blocks_than_summing_warps_add_up(emulator):
    emulator.resident_blocks = 1000
    inputs = random_inputs(19, 9)
    assert_close(run(EMULATED, inputs, windows=3), in_float64(inputs, windows=3))


def test_bf16_works_without_tensor_cores_before_sm_80(emulator):
    emulator.architecture = 75
    check_ragged_batch(torch.bfloat16)


def test_items_more_than_32_bits_apart_are_read_in_place(kernel):
    inputs = random_inputs(dtype=torch.float16)
    # Never touched, so on the CPU it takes no memory; an untyped storage is not filled with NaN either.
    storage = torch.UntypedStorage(2 * (2**31 + 4096), device=kernel.device)
    x = torch.empty(0, dtype=torch.float16, device=kernel.device).set_(storage, 0, (2, 21, 24), (2**31 + 8, 24, 1))
    x.copy_(inputs[0])
    assert_identical(run(kernel, [x, *inputs[1:]], windows=3), run(kernel, inputs, windows=3))


def test_each_way_takes_two_launches_and_copies_no_aligned_input(emulator):
    inputs = random_inputs(tokens=23)
    inputs[0] = inputs[0][:, 2:]  # as when special tokens are dropped
    run(EMULATED, inputs, windows=3)  # the first call also checks the variant
    emulator.launches.clear()
    run(EMULATED, inputs, windows=3)
    assert [name for name, _ in emulator.launches] == ["project_tokens", "pool_bins", "backpropagate", "sum_blocks"]
    assert emulator.launches[0][1][0].data_ptr() == emulator.launches[2][1][1].data_ptr() == inputs[0].data_ptr()


@pytest.mark.parametrize(
    ("trained", "reads_x", "writes_grad_x", "launches"),
    [(0, False, True, 1), (1, True, False, 2), (2, False, False, 2)],
)
def test_backward_does_no_work_for_gradients_that_nobody_needs(emulator, trained, reads_x, writes_grad_x, launches):
    inputs = random_inputs()
    inputs[trained].requires_grad_()
    y = soft_histogram(*inputs, backend="cuda")
    emulator.launches.clear()
    y.sum().backward()
    _, x, *_, grad_x, _ = emulator.launches[0][1][:9]
    assert (x is not None, grad_x is not None, len(emulator.launches)) == (reads_x, writes_grad_x, launches)


def check_ragged_batch(dtype):
    """Two warps and several tiles a block, with nothing a multiple of anything and every buffer ending in real data."""
    torch.manual_seed(0)
    inputs, options = random_inputs(3, 37, 136, 5, dtype), {"windows": 3, "lengths": [20, 3, 37]}
    assert_close(run(EMULATED, inputs, **options), in_float64(inputs, **options), TOLERANCE[dtype])


GUARD = re.compile(r"__syncthreads\(\)|__syncwarp\(\)|__pipeline_wait_prior\(0\)|(?<!bool )\binside\(")
ENGINES = (torch.float16, torch.float32)  # tensor cores, and plain arithmetic
SOURCE = program.Variant(torch.float32, torch.float32, 2, "gaussian").source()


def with_removable_guards(source):
    """One build serves every mutant: the guard whose number is `Emulator.removed` does nothing."""
    numbers = itertools.count()

    def removable(match):
        if match[0] == "inside(":
            return f"emulator::inside_unless_removed({next(numbers)}, "
        return f"if (emulator::removed != {next(numbers)}) {match[0]}"

    return GUARD.sub(removable, source)


@cache
def thread_sanitizer_starts():
    executable = build(with_removable_guards(SOURCE), "thread", 90)
    started = subprocess.run(
        [executable, "none", "1", "32", "0", "-1"], input=b"", capture_output=True, env=ENVIRONMENT
    )
    return b"no such kernel" in started.stderr


@pytest.fixture
def mutable(emulator, monkeypatch):
    emulator.rewrite = with_removable_guards
    monkeypatch.setattr(selection, "variant_works", lambda *_: True)  # the tests must catch it, not the self-check
    return emulator


@pytest.mark.parametrize("dtype", ENGINES, ids=str)
@pytest.mark.parametrize("reverse", [False, True], ids=["in-order", "reversed"])
@pytest.mark.parametrize("sanitizer", ["address", "thread"])
def test_no_schedule_shows_a_race_or_a_stray_access(mutable, sanitizer, reverse, dtype):
    if sanitizer == "thread" and not thread_sanitizer_starts():
        pytest.skip("ThreadSanitizer does not start on this system")
    mutable.sanitizer, mutable.reversed = sanitizer, reverse
    check_ragged_batch(dtype)


def guards():
    for number, match in enumerate(GUARD.finditer(SOURCE)):
        yield pytest.param(number, id=f"{number}-{match[0].partition('(')[0].strip('_')}")


@pytest.mark.parametrize("number", list(guards()))
def test_removing_any_barrier_or_bounds_check_fails_the_test_above(mutable, number):
    mutable.removed = number

    def check_on_every_schedule():
        for mutable.reversed, dtype in itertools.product([False, True], ENGINES):
            check_ragged_batch(dtype)

    with pytest.raises((KernelFault, AssertionError), match=r"AddressSanitizer|runtime error|emulator:|is off by"):
        check_on_every_schedule()


def test_thread_sanitizer_reports_every_removed_barrier_as_a_race(mutable):
    if not thread_sanitizer_starts():
        pytest.skip("ThreadSanitizer does not start on this system")
    mutable.sanitizer = "thread"
    barriers = [number for number, match in enumerate(GUARD.finditer(SOURCE)) if match[0].startswith("__sync")]
    assert barriers
    for mutable.removed in barriers:
        with pytest.raises(KernelFault, match="data race"):
            check_ragged_batch(torch.float16)


def test_the_emulator_refuses_a_misaligned_wmma_stride(mutable):
    mutable.rewrite = lambda source: source.replace("OPERAND_STRIDE = SLICE + 16", "OPERAND_STRIDE = SLICE + 24")
    with pytest.raises(KernelFault, match="WMMA stride"):
        check_ragged_batch(torch.float16)


def test_the_emulator_refuses_a_misaligned_load_or_a_mistyped_argument(emulator):
    compiled = emulator.load(program.Variant(torch.float32, torch.float32, 1, "gaussian"), "cpu")
    others, sizes = (torch.ones(1, 8), None, torch.empty(1)), (1, 1, 8, 1, 8, 8)
    with pytest.raises(KernelFault, match="misaligned"):
        compiled.launch("project_tokens", 1, 32, torch.ones(9)[1:], *others, *sizes)
    with pytest.raises(KernelFault, match="parameter's type"):
        compiled.launch("project_tokens", 1, 32, torch.ones(8), *others, 1.0, *sizes[1:])
