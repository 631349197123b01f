import pytest

from gpureplay import RecordingError
from gpureplay.families.mali.registers import REGISTERS
from gpureplay.recorder.folding import RegisterAccess, find_jobs, fold
from gpureplay.recording import actions as act
from support.bench import MALI
from support.handmade import write

at = REGISTERS.offset


def folded(*lines):
    """Each line is "TIME R|W REGISTER VALUE"."""
    rows = (line.split() for line in lines)
    trace = [RegisterAccess(int(t), way == "W", at(name), int(v, 0)) for t, way, name, v in rows]
    return fold(trace, MALI)


def test_a_polling_loop_becomes_one_wait():
    reads = ("10 R AS0_STATUS 1", "20 R AS0_STATUS 1", "50 R AS0_STATUS 0")
    assert folded(*reads) == [act.Poll(at("AS0_STATUS"), 0, duration_ns=40)]


def test_an_interrupt_becomes_a_wait_and_only_the_reads_that_raced_with_it_go():
    assert folded(
        "0 R SHADER_READY_LO 0",
        "100 W SHADER_PWRON_LO 0xff",
        "110 R SHADER_READY_LO 0",
        "120 R SHADER_READY_HI 0",
        "900 R GPU_IRQ_STATUS 0x400",
        "9000000 R SHADER_READY_LO 0xff",
    ) == [
        act.Check(at("SHADER_READY_LO"), 0),
        write("SHADER_PWRON_LO", 0xFF),
        act.Check(at("SHADER_READY_HI"), 0),
        act.WaitInterrupt(0, 800),
        act.Check(at("GPU_IRQ_STATUS"), 0x400),
        act.Check(at("SHADER_READY_LO"), 0xFF),
    ]


def test_the_flush_counter_is_read_where_it_is_written():
    assert folded("0 R LATEST_FLUSH 7", "1 W JM_CONFIG 4", "2 W JS1_FLUSH_ID_NEXT 7") == [
        write("JM_CONFIG", 4),
        act.Save(at("LATEST_FLUSH")),
        act.WriteSaved(at("JS1_FLUSH_ID_NEXT"), at("LATEST_FLUSH")),
    ]


def test_the_recorded_page_table_address_is_dropped():
    assert folded("0 W AS2_TRANSTAB_LO 0x1000", "1 W AS2_TRANSTAB_HI 2") == [act.SetPageTable(2)]


def test_jobs_that_overlap_are_refused():
    with pytest.raises(RecordingError, match="job 1 starts before"):
        find_jobs(folded("0 W JS1_COMMAND_NEXT 1", "1 W JS1_COMMAND_NEXT 1"), MALI)
