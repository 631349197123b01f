import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpureplay import DivergedError, InputError
from gpureplay.families.mali.registers import REGISTERS
from gpureplay.recording import actions as act
from gpureplay.replayer.events import Event
from gpureplay_emulator.faults.catalogue import KINDS
from gpureplay_emulator.faults.spec import FaultSpec
from support.samples import clean_digits, digits, finish, output, sample

DIGITS = sample("digits")
OUTPUT = DIGITS.buffer("probabilities").address
INPUT = DIGITS.buffer("image").address
LAST = len(DIGITS.jobs) - 1
SYMPTOMS = {
    "core-offline@job=1": "JOB_POWER_FAULT",
    "pte-corrupt@job=1": "page fault fetching code",
    "job-hang@job=1": "the job is still running",
    "irq-lost@job=1": "though JOB_IRQ_STATUS is 0x2",
    "irq-spurious@job=1": "JOB_IRQ_JS_STATE",
    "irq-spurious@job=1,line=mmu": "expected job, got MMU",
    "flush-stuck@job=1": "none within",
    "reset-stuck@job=1": "none within",
    "bus-fault@job=1": "JOB_BUS_FAULT",
    "register-flip@job=1,register=JS1_HEAD_LO,bit=30": "page fault reading",
    "register-flip@job=1,register=JOB_IRQ_MASK,bit=1": "none within",
    "descriptor-corrupt@job=1": "DATA_INVALID_FAULT",
    "shader-corrupt@job=1": "",
    "memory-flip@job=4,address=0x10000000": "memory that the GPU may not write has changed",
    f"pte-corrupt@job=0,address={INPUT:#x},bit=2": "a page table",
}


@pytest.mark.parametrize(("spec", "symptom"), SYMPTOMS.items())
def test_a_fault_shows_as_hardware_would_and_is_recovered_from(spec, symptom):
    replayer = digits(spec)
    assert output(replayer) == clean_digits()
    assert replayer.attempt == 2
    assert symptom in replayer.divergences[0].message


@pytest.mark.parametrize("spec", SYMPTOMS)
def test_a_persistent_fault_gives_no_output(spec):
    replayer = digits(f"{spec},persistent")
    with pytest.raises(DivergedError):
        output(replayer)
    assert [strike.attempt for strike in replayer.strikes] == [1, 2, 3, 4]


def test_every_kind_has_a_symptom_above_or_is_no_fault():
    assert {spec.split("@")[0] for spec in SYMPTOMS} == KINDS.keys() - {"jitter", "preempt"}


FLUSH = DIGITS.actions.index(act.Write(REGISTERS.offset("AS0_COMMAND"), 4))


@pytest.mark.parametrize(
    ("spec", "register", "value"),
    [
        (f"pte-corrupt@job={LAST},address={OUTPUT},source=0x680", "AS0_FAULTSTATUS", 0x68002C3),
        (f"pte-corrupt@job=0,address={INPUT},source=0x680", "JS1_STATUS", 0x8),
        ("job-hang@job=0,killed=1", "JS1_STATUS", 0x4),
        ("descriptor-corrupt@job=0", "JS1_STATUS", 0x58),
        (f"flush-stuck@action={FLUSH}", "AS0_STATUS", 0x1),
    ],
)
def test_the_status_values_of_real_kernel_logs_can_be_produced(spec, register, value):
    replayer = digits(spec)
    while replayer.step() is not Event.DIVERGED:
        pass
    assert replayer.gpu.peek_register(REGISTERS.offset(register)) == value


def test_so_can_the_write_fault():
    seen = set()
    for page in range(0x1000A000, 0x1000E000, 0x1000):
        replayer = digits(f"pte-corrupt@job=0,address={page},source=0x1000")
        finish(replayer)
        seen |= {dict(d.diagnosis.registers).get("AS0_FAULTSTATUS") for d in replayer.divergences}
    assert 0x100003C3 in seen


def test_a_fault_strikes_at_its_action_its_cycle_or_after_its_delay():
    replayer = digits("irq-lost@action=3,line=mmu", "irq-lost@cycle=12345,line=mmu")
    finish(replayer)
    assert (replayer.strikes[0].action, replayer.strikes[1].cycle) == (3, 12345)
    now, later = digits("job-hang@job=2"), digits("job-hang@job=2,delay=777")
    assert output(now) == output(later)
    assert later.strikes[0].cycle - now.strikes[0].cycle == 777


def test_a_fault_that_needs_a_job_waits_for_one():
    replayer = digits("job-hang@cycle=0")
    finish(replayer)
    assert [(s.job, s.action) for s in replayer.strikes] == [(0, DIGITS.jobs[0].start + 1)]


def test_a_fault_can_be_injected_while_its_job_runs():
    replayer = digits()
    while replayer.step(1000) is not Event.WAITING or replayer.position < DIGITS.jobs[2].start:
        pass
    replayer.inject("bus-fault@job=2")
    assert (replayer.strikes[0].cycle, replayer.armed) == (replayer.cycles, ())
    assert output(replayer) == clean_digits()


def test_a_fault_for_a_job_that_has_ended_spares_the_next():
    replayer = digits()
    while replayer.position < DIGITS.jobs[2].end - 1:
        replayer.step()
    spec = replayer.inject("job-hang@job=2")
    assert (replayer.finish().status, replayer.armed) == ("ok", (spec,))


def test_a_persistent_fault_at_a_cycle_returns_at_the_same_action():
    replayer = digits("job-hang@cycle=0,persistent")
    finish(replayer)
    assert [strike.job for strike in replayer.strikes] == [0] * 4


@pytest.mark.parametrize("seed", range(10))
def test_jitter_changes_the_time_and_nothing_else(seed):
    calm, noisy = digits(), digits(f"jitter@seed={seed},percent=300")
    assert output(noisy) == output(calm)
    assert (noisy.divergences, noisy.cycles != calm.cycles) == ((), True)


def story(spec, budget_ns):
    replayer = digits(spec, "jitter@percent=20")
    events = [event for event in finish(replayer, budget_ns) if event is not Event.WAITING]
    return events, replayer.strikes, replayer.divergences, replayer.cycles, output(replayer)


@pytest.mark.parametrize("kind", KINDS)
def test_the_size_of_the_steps_changes_nothing_about_a_fault(kind):
    spec = f"{kind}@job=1,delay=9000,seed=5"
    assert story(spec, 7_001) == story(spec, None)


@st.composite
def specs(draw):
    kind = draw(st.sampled_from(list(KINDS.values())))
    values = {"line": st.just("gpu"), "register": st.just("JS1_CONFIG")}
    keys = draw(st.lists(st.sampled_from([*kind.options, "seed", "delay"]), unique=True))
    options = tuple((key, draw(values.get(key, st.integers(0, 1)))) for key in keys)
    trigger = draw(st.sampled_from(["job", "action", "cycle"]))
    return FaultSpec(kind.name, trigger, draw(st.integers(0, 10**9)), options, draw(st.booleans()))


@given(specs())
def test_a_spec_survives_being_printed(spec):
    assert FaultSpec.parse(str(spec)) == spec


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("job-hang@job=0,cycle=5", "just one"),
        ("job-hang@action=100000", "names no action"),
        ("job-hang@job=0,attempt=0", "from 1 to"),
        ("jitter@percent=301", "from 0 to 300"),
        ("memory-flip@job=0,bit=8", "no bit 8"),
        ("irq-lost@job=0,line=jb", "did you mean 'job'"),
        ("irq-lost@job=0,line=1", "must be a name"),
        ("register-flip@job=0,register=js1_confg", "did you mean 'JS1_CONFIG'"),
    ],
)
def test_a_wrong_spec_is_named_before_the_replay_begins(text, cause):
    with pytest.raises(InputError, match=cause):
        digits(text)
