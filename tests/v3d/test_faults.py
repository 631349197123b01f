import pytest

from gpureplay import InputError
from gpureplay_emulator import EmulatedReplayer
from gpureplay_emulator.harness.campaign import Outcome, run_campaign


@pytest.fixture(scope="module")
def clean(digits):
    return EmulatedReplayer(digits).run()["probabilities"].tobytes()


@pytest.mark.parametrize("checkpoint_every", [None, 1])
@pytest.mark.parametrize(
    ("fault", "symptom"),
    [
        ("pte-corrupt@job=3", "from L2T: the page is not mapped"),
        ("job-hang@job=3", "the compute job is still running"),
        ("irq-lost@job=3", "though CORE_INT_STS is 0x80"),
        ("irq-spurious@job=3", "CSD_STATUS"),
        ("irq-spurious@job=3,line=hub", "hub"),
        ("flush-stuck@job=3", "L2TCACTL"),
        ("register-flip@job=3,register=MMU_ADDR_CAP,bit=31", None),
        ("register-flip@job=3,register=MMU_PT_PA_BASE,bit=12", "not mapped"),
        ("shader-corrupt@job=3", ""),
        ("preempt@job=3,delay=6000", None),
        ("jitter@job=0,percent=300", None),
    ],
)
def test_each_fault_is_seen_and_survived(digits, clean, fault, symptom, checkpoint_every):
    replayer = EmulatedReplayer(digits, faults=[fault], checkpoint_every=checkpoint_every)
    result = replayer.run()
    assert (len(replayer.strikes), result["probabilities"].tobytes()) == (1, clean)
    assert result.status == ("ok" if symptom is None else "recovered")
    assert symptom is None or symptom in str(result.divergences[0])


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("core-offline@job=1", "does not apply"),
        ("job-hang@job=1,killed=1", "no watchdog"),
        ("irq-lost@job=1,line=mmu", "choose from core, hub"),
        ("pte-corrupt@job=1,bit=32", "up to 31"),
    ],
)
def test_what_this_hardware_lacks_is_refused(digits, fault, message):
    with pytest.raises(InputError, match=message):
        EmulatedReplayer(digits, faults=[fault])


@pytest.mark.parametrize("runs", [60, pytest.param(1000, marks=pytest.mark.slow)])
def test_a_campaign_has_no_wrong_recovery(digits, runs):
    campaign = run_campaign(digits, runs=runs, seed=1)
    assert campaign.outcomes()[Outcome.RECOVERED] > runs // 2
    # Nothing can notice a changed value in data, or in a job's settings before it starts.
    assert {(t.outcome, t.divergences) for t in campaign.bad} <= {(Outcome.SILENT, 0)}
    assert {trial.kind for trial in campaign.bad} <= {"memory-flip", "register-flip"}
