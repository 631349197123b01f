"""Describes the board to the guest: the few parts of QEMU's `virt` that it uses, and the GPU."""

import subprocess
from string import Template

from gpureplay_emulator.hosts.qemu.families import BUSY_INTERRUPT, Soc
from gpureplay_emulator.hosts.qemu.installation import Linux
from gpureplay_emulator.hosts.qemu.ram import RAM_BASE, SHARED_SIZE, GuestRam

INITRAMFS_ADDRESS = 0x4900_0000

# A doorbell is found by its address, so nothing may move at random.
_ARGUMENTS = "console=ttyAMA0 loglevel=5 nokaslr norandmaps panic=-1 oops=panic swiotlb=noforce"
_SOURCE = Template("""\
/dts-v1/;
/ {
    compatible = "linux,dummy-virt";
    #address-cells = <2>;
    #size-cells = <2>;
    interrupt-parent = <&gic>;
    chosen {
        bootargs = "$arguments";
        linux,initrd-start = <$initramfs>;
        linux,initrd-end = <$initramfs_end>;
    };
    memory@40000000 { device_type = "memory"; reg = <0 $ram 0 $ram_size>; };
    reserved-memory {
        #address-cells = <2>;
        #size-cells = <2>;
        ranges;
        shared: doorbell { reg = <0 $shared 0 $shared_size>; };
    };
    cpus {
        #address-cells = <1>;
        #size-cells = <0>;
        cpu@0 { device_type = "cpu"; compatible = "arm,cortex-a53"; reg = <0>; };
    };
    timer {
        compatible = "arm,armv8-timer";
        interrupts = <1 13 0x104>, <1 14 0x104>, <1 11 0x104>, <1 10 0x104>;
        always-on;
    };
    gic: interrupt-controller@8000000 {
        compatible = "arm,cortex-a15-gic";
        reg = <0 0x8000000 0 0x10000>, <0 0x8010000 0 0x10000>;
        interrupt-controller;
        #interrupt-cells = <3>;
    };
    clock: clock { compatible = "fixed-clock"; #clock-cells = <0>; clock-frequency = <500000000>; };
    serial@9000000 {
        compatible = "arm,pl011", "arm,primecell";
        reg = <0 0x9000000 0 0x1000>;
        interrupts = <0 1 4>;
        clocks = <&clock>, <&clock>;
        clock-names = "uartclk", "apb_pclk";
    };
    rtc@9010000 {
        compatible = "arm,pl031", "arm,primecell";
        reg = <0 0x9010000 0 0x1000>;
        clocks = <&clock>;
        clock-names = "apb_pclk";
    };
    $virtio
    board {
        compatible = "gpureplay,board";
        #address-cells = <2>;
        #size-cells = <2>;
        ranges;
        memory-region = <&shared>;
        interrupts = <0 $busy 4>;
        $soc
    };
};
""")
_VIRTIO = """virtio@{0:x} {{
    compatible = "virtio,mmio"; reg = <0 {0} 0 0x200>; interrupts = <0 {1} 1>; dma-coherent;
}};"""


def device_tree(linux: Linux, soc: Soc, ram: GuestRam, initramfs_size: int, shares: int) -> bytes:
    source = _SOURCE.substitute(
        arguments=_ARGUMENTS,
        initramfs=INITRAMFS_ADDRESS,
        initramfs_end=INITRAMFS_ADDRESS + initramfs_size,
        ram=RAM_BASE,
        ram_size=ram.size,
        shared=ram.shared,
        shared_size=SHARED_SIZE,
        virtio="".join(_VIRTIO.format(0xA00_0000 + 0x200 * n, 16 + n) for n in range(shares)),
        busy=BUSY_INTERRUPT,
        soc=soc.nodes,
    )
    command = [f"{linux.tools}/usr/bin/dtc", "--quiet", "--in-format=dts", "--out-format=dtb"]
    return subprocess.check_output(command, input=source.encode(), env=linux.environment)
