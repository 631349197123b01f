import json
from pathlib import Path

import numpy as np
from attrs import evolve

import gpureplay
from gpureplay_emulator.faults.catalogue import KINDS
from support.samples import sample


def test_a_campaign_prints_a_table_and_specs_that_reproduce(cli):
    arguments = ("campaign", "digits", "--runs", 120, "--kind", "memory-flip", "--workers", 1)
    report = json.loads(cli(*arguments, "--json").out)
    assert list(report["outcomes"]) == ["masked", "recovered", "gave_up", "silent"]
    assert sum(report["outcomes"].values()) == 120
    assert len(report["bad_runs"]) == report["outcomes"]["silent"] > 0
    spec, text = report["bad_runs"][0]["spec"], cli(*arguments).out
    assert text.splitlines()[2].split() == ["total", "120", *map(str, report["outcomes"].values())]
    assert spec in text

    def replay(*options):
        status = json.loads(cli("replay", "digits", "-o", "o.npz", "--json", *options).out)[
            "status"
        ]
        return status, np.load("o.npz")["probabilities"].tobytes()

    clean = replay()
    assert replay("--fault", spec)[0] == "ok"
    assert replay("--fault", spec) != clean
    assert replay("--fault", spec, "--redundant") == ("recovered", clean[1])


def test_workers_change_nothing_about_a_campaign(cli):
    one, two = (cli("campaign", "a.grp", "--runs", 12, "--workers", n) for n in (1, 2))
    assert (one.status, one.out) == (0, two.out)
    assert "all zeros" in one.err


def test_every_kind_of_fault_is_listed(cli):
    assert {line.split(" ")[0] for line in cli("faults").out.splitlines()} >= KINDS.keys()


def test_a_fault_that_never_strikes_is_pointed_out(cli):
    assert "never came" in cli("replay", "digits", "--fault", "job-hang@job=0,attempt=2").err


def test_keygen_sign_verify_and_replay(cli):
    assert cli("keygen", "me").status == cli("keygen", "other").status == 0
    assert cli("verify", "a.grp", "--key", "me.pub").status == 3
    assert cli("sign", "a.grp", "--key", "me.pub").status == 2
    assert cli("sign", "digits", "--key", "me.key").status == 2
    assert cli("sign", "a.grp", "--key", "me.key").status == 0
    for command in ("verify", "replay"):
        assert cli(command, "a.grp", "--key", "me.pub").status == 0
        refused = cli(command, "a.grp", "--key", "other.pub")
        assert (refused.status, refused.out) == (3, "")
    assert cli("replay", "a.grp", "digits", "--key", "me.pub").status == 3


def test_an_unsafe_recording_is_not_signed(cli):
    gpureplay.save(evolve(sample("digits"), run_start=0), "bad.grp")
    before = Path("bad.grp").read_bytes()
    cli("keygen", "me")
    assert cli("sign", "bad.grp", "--key", "me.key").status == 3
    assert Path("bad.grp").read_bytes() == before


def test_a_replay_that_gave_up_goes_on_from_its_checkpoint_file(cli):
    saving = ("--checkpoint", "c", "--checkpoint-every", 1)
    assert cli("replay", "digits", *saving, "--fault", "job-hang@job=3,persistent").status == 1
    resumed = cli("replay", "digits", "--resume", "c", "--fault", "job-hang@job=2,persistent")
    assert (resumed.status, resumed.out.splitlines()[-1]) == (
        0,
        cli("replay", "digits").out.splitlines()[-1],
    )
    assert cli("replay", "a.grp", "--resume", "c").status == 3


def test_record_for_a_small_chip_then_port(cli):
    import onnx
    from onnx import helper

    x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [4]) for name in "xy")
    graph = helper.make_graph([helper.make_node("Add", ["x", "x"], ["y"])], "double", [x], [y])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), "m.onnx")
    np.save("x.npy", np.arange(1, 5))
    assert cli("record", "m.onnx", "--gpu", "mali-g31-mp2", "-o", "small.grp").status == 0
    assert "gpureplay port" in cli("replay", "small.grp", "--gpu", "mali-g71-mp8").err
    listing = cli("port", "small.grp", "--to", "mali-g71-mp8", "-o", "big.grp").out
    assert "JS1_AFFINITY_NEXT_LO 0x3 -> 0xff" in listing
    assert "2 4 6 8" in cli("replay", "big.grp", "--gpu", "mali-g71-mp8", "-i", "x=x.npy").out
    down = cli("port", "big.grp", "--to", "mali-g31-mp2", "-o", "back.grp")
    assert (down.status, Path("back.grp").exists()) == (2, False)
