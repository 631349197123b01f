import os
from pathlib import Path

import numpy as np
import pytest

import gpureplay
from gpureplay.families.v3d import registers as reg
from gpureplay.recording import actions as act
from gpureplay_emulator.isa.qpu.assembler import assemble
from gpureplay_emulator.isa.qpu.decoder import decode
from gpureplay_emulator.isa.qpu.hazards import Rule, find_hazards
from gpureplay_emulator.stack.language.kernel import Kernel, Parameter
from gpureplay_emulator.stack.qpu import scheduling
from gpureplay_emulator.stack.qpu.compiler import compile_program
from gpureplay_emulator.stack.qpu.machine import Layout
from support.stack_hazards import decode_qpu, most_outstanding

LAST = "thrsw|thrsw|nop|nop|"
END = f"|nop|nop|nop|{LAST}thrsw|nop|nop"


def broken(text, **options):
    return find_hazards(decode_qpu(assemble(text.replace("|", "\n"))), **options)


@pytest.mark.parametrize(
    ("text", "position", "rule"),
    [
        ("recip rf1, rf2 ; mov tmud, r0" + END, 0, Rule.PERIPHERALS),
        ("exp rf1, rf2 ; ldtmu.r0" + END, 0, Rule.PERIPHERALS),
        ("add tmua, r0, r1 ; mov tmud, r0" + END, 0, Rule.PERIPHERALS),
        ("mov tmua, r1 ; ldtmu.r0" + END, 0, Rule.PERIPHERALS),
        ("tmuwt - ; mov tmud, r0" + END, 0, Rule.PERIPHERALS),
        ("mov tmuc, r0 ; wrtmuc" + END, 0, Rule.PERIPHERALS),
        ("mov recip, r0|nop|mov r0, r4" + END, 2, Rule.R4_AFTER_SFU),
        ("mov recip, r0|mov exp, r0" + END, 1, Rule.R4_AFTER_SFU),
        ("ldvary.r0|ldunif" + END, 1, Rule.R5_AFTER_LDVARY),
        ("mov unifa, r0|nop|nop|ldunifa" + END, 3, Rule.LDUNIFA_AFTER_UNIFA),
        ("mov unifa, r0 ; thrsw" + END, 0, Rule.UNIFA_AT_SWITCH),
        ("thrsw|nop|mov log, r0" + END, 2, Rule.LATE_RESULT),
        ("multop -, r0, r1 ; thrsw|nop|nop|umul24 r0, rf0, rf1" + END, 3, Rule.RTOP_LOST),
        ("thrsw|nop|thrsw" + END, 2, Rule.SWITCH_IN_DELAY_SLOT),
        ("top:|b top|nop|nop|thrsw" + END, 3, Rule.SWITCH_IN_DELAY_SLOT),
        ("top:|thrsw|nop|b top" + END, 2, Rule.BRANCH_IN_DELAY_SLOT),
        ("top:|b top|nop|nop|b top" + END, 3, Rule.BRANCH_IN_DELAY_SLOT),
        ("top:|setmsf -, r0|b.anya.p top" + END, 1, Rule.BRANCH_AFTER_SETMSF),
        (LAST + "thrsw|thrsw|nop", 5, Rule.TWO_LAST_SWITCHES),
        (LAST + "thrsw|mov rf9, r0|nop", 5, Rule.FILE_AT_END),
        (LAST + "thrsw|mov r0, rf2|nop", 5, Rule.FILE_AT_END),
        (LAST + "thrsw|nop|tmuwt -", 6, Rule.WAIT_AT_END),
        (LAST + "thrsw|ldunif|nop", 5, Rule.WAIT_AT_END),
        (LAST + "thrsw|nop", 5, Rule.NO_END),
        ("thrsw|nop|nop", 2, Rule.NO_END),
    ],
)
def test_each_rule_is_found_where_it_is_broken(text, position, rule):
    assert broken(text) == [(position, rule)]


def test_what_the_rules_just_allow():
    assert broken("mov tmut, r0 ; wrtmuc|mov recip, r0|nop|nop|mov r0, r4" + END) == []
    assert broken("thrsw|recip rf1, rf2|nop|thrsw" + END) == []
    assert broken("thrsw|tmuwt -|nop", single_segment=True) == []


def mesa_shaders(recording):
    """Each with whether it is a single segment. One ends two instructions after its last thrsw."""
    uploads = [action for action in recording.actions if isinstance(action, act.Upload)]
    writes = [action for action in recording.actions if isinstance(action, act.Write)]
    code_register = reg.REGISTERS.offset("CSD_QUEUED_CFG5")
    for word in {write.value for write in writes if write.register == code_register}:
        address, single = word & reg.CODE_MASK, bool(reg.SINGLE_SEGMENT.extract(word))
        upload = next(u for u in uploads if 0 <= address - u.address < recording.dumps[u.dump].size)
        code = bytes(recording.dumps[upload.dump])[address - upload.address :]
        program, marks = [], ""
        for number in np.frombuffer(code, "<u8", len(code) // 8).tolist():
            program.append(decode(number))
            marks += "s" if "thrsw" in getattr(program[-1], "signals", ()) else "."
            if marks.endswith("s..") and (single or "ss" in marks[:-3]):
                break
        yield program, single


def test_mesas_own_shaders_break_no_rule():
    path = Path(os.environ.get("GPUREPLAY_RECORDINGS", ""), "mesa", "ncnn-v3d.grp")
    if not path.exists():
        pytest.skip("needs the recording of Mesa")
    shaders = list(mesa_shaders(gpureplay.load(path)))
    assert sum(len(program) for program, _ in shaders) > 1000
    assert [h for code, single in shaders for h in find_hazards(code, single_segment=single)] == []


def powers_of_two(thread, x):
    values = x.load(4 * thread.x, 4)
    x.store(4 * thread.x, [value.exp2() for value in values])


def test_the_scheduler_keeps_the_sfu_and_the_tmu_apart(monkeypatch):
    def compiled():
        kernel = Kernel(powers_of_two, (Parameter("float32", is_pointer=True),), (), (16, 1, 1))
        return decode_qpu(
            compile_program(kernel.trace_in_a_row(16).program, Layout(frozenset({0})))[0]
        )

    assert find_hazards(compiled()) == []
    assert most_outstanding(compiled()) == 4
    monkeypatch.setattr(scheduling, "peripherals_conflict", lambda _: False)
    assert {hazard.rule for hazard in find_hazards(compiled())} == {Rule.PERIPHERALS}
