import numpy as np

from gpureplay_emulator.memory import RAM_BASE, PhysicalMemory


def test_each_mark_sees_its_own_changes():
    ram = PhysicalMemory()
    pages = ram.allocate(4).tolist()
    first = ram.mark()
    ram.write(pages[1] - 1, b"ab")
    second = ram.mark()
    ram.written[3] = True  # As compiled code does.
    assert ram.changed_since(second).tolist() == [3]
    assert ram.changed_since(first).tolist() == [0, 1, 3]
    assert ram.changed_since(ram.mark()).tolist() == []


def test_wiping_a_page_is_a_change():
    ram = PhysicalMemory()
    pages = ram.allocate(2)
    ram.write(RAM_BASE, b"secret")
    ram.write(RAM_BASE + 2 * 4096, b"stray")
    mark = ram.mark()
    ram.free(pages)
    assert (ram.changed_since(mark).tolist(), ram.read(RAM_BASE, 6)) == ([0], bytes(6))
    ram.allocate(3)
    assert ram.changed_since(mark).tolist() == [0, 2]
    assert not ram.used(np.arange(100)).any()
