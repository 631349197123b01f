import shutil
import subprocess
from pathlib import Path

import pytest

import gpureplay
from gpureplay import InputError, RecordingError
from gpureplay.recording import grp
from gpureplay.recording.signing import PUBLIC, check_signature, generate_keys, read_key, sign
from support.fuzzing import with_checksum
from support.handmade import handmade

FILE = grp.encode(handmade())
FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture
def keys(tmp_path):
    return generate_keys(tmp_path / "maker")


def test_a_signed_file_opens_with_its_key_or_with_none(keys, tmp_path):
    (path := tmp_path / "a.grp").write_bytes(sign(FILE, keys[0]))
    assert gpureplay.load(path, key=keys[1]) == gpureplay.load(path) == handmade()


def test_a_version_1_signature_and_key_still_hold():
    recording = gpureplay.load(FIXTURES / "version-1-signed.grp", key=FIXTURES / "version-1.pub")
    assert recording == gpureplay.load(FIXTURES / "version-1.grp")


def test_every_altered_byte_breaks_the_signature(keys):
    signed = sign(FILE, keys[0])
    for index in range(len(signed)):
        with pytest.raises(RecordingError, match="signature"):
            check_signature(
                signed[:index] + bytes([signed[index] ^ 1]) + signed[index + 1 :], keys[1]
            )


def test_a_forgery_with_a_right_checksum_is_refused_before_it_is_parsed(
    keys, tmp_path, monkeypatch
):
    forged = with_checksum(FILE[:40] + b"?" + FILE[41:-32]) + sign(FILE, keys[0])[len(FILE) :]
    (path := tmp_path / "a.grp").write_bytes(forged)
    monkeypatch.setattr(grp, "decode", lambda _: pytest.fail("it was parsed"))
    with pytest.raises(RecordingError, match="signature does not match"):
        gpureplay.load(path, key=keys[1])


def test_signing_again_replaces_the_signature(keys, tmp_path):
    other = generate_keys(tmp_path / "other")
    twice = sign(sign(FILE, keys[0]), other[0])
    assert twice == sign(FILE, other[0])
    with pytest.raises(RecordingError, match="signature is by the key"):
        check_signature(twice, keys[1])


def test_a_private_key_is_its_owners_alone_and_never_replaced(keys, tmp_path):
    assert keys[0].stat().st_mode & 0o077 == 0
    keys[0].unlink()
    before = keys[1].read_bytes()
    with pytest.raises(InputError, match="never replaced"):
        generate_keys(tmp_path / "maker")
    assert (keys[0].exists(), keys[1].read_bytes()) == (False, before)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_key_reads_in_any_spelling(keys, encoding):
    key = read_key(keys[1], PUBLIC)
    keys[1].write_bytes(
        f"Our key\n\n{keys[1].read_text()}\n".replace("\n", " \r\n").encode(encoding)
    )
    assert read_key(keys[1], PUBLIC) == key


def test_a_wrong_key_file_is_named(keys):
    with pytest.raises(InputError, match="is a private key; this needs the public key"):
        check_signature(FILE, keys[0])
    for text in (
        "",
        keys[1].read_text().replace("MCow", "MC"),
        keys[1].read_text().replace("M", "é"),
    ):
        keys[1].write_text(text)
        with pytest.raises(InputError, match="not an Ed25519 public key"):
            check_signature(FILE, keys[1])


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
def test_openssl_reads_our_keys_and_we_read_its(keys, tmp_path):
    def openssl(*arguments):
        return subprocess.check_output(["openssl", *arguments])

    assert openssl("pkey", "-pubout", "-in", keys[0]) == keys[1].read_bytes()
    keys[0].write_bytes(openssl("genpkey", "-algorithm", "ed25519"))
    keys[1].write_bytes(openssl("pkey", "-pubout", "-in", keys[0]))
    assert grp.signer(sign(FILE, keys[0])) == grp.key_id(read_key(keys[1], PUBLIC))
