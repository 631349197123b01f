"""The files and the environment in which a program finds the emulated GPU, and no other."""

import json
import os
import platform
from importlib.resources import files
from pathlib import Path

from gpureplay_emulator.hosts.compiler import compile_preload, require
from gpureplay_emulator.hosts.mesa.families import DrmFamily
from gpureplay_emulator.hosts.mesa.installation import Installation

FOLDER_SETTING = "GPUREPLAY_DRM_FOLDER"

_SHIM = "libgpureplay-drm.so"
_NODES = {0: "card0", 128: "renderD128"}
_DEFAULTS = {
    "EGL_PLATFORM": "surfaceless",
    "PAN_I_WANT_A_BROKEN_VULKAN_DRIVER": "1",  # Mesa's words for Vulkan on Bifrost.
    "QEMU_CPU": "cortex-a72",  # The Pi 4's. qemu's own default is slower to emulate.
}
# ncnn knows our Malis by their ids, and then demands the fp16 arithmetic of Arm's own driver.
# panvk refuses that, and ncnn falls back on the CPU. Mesa's remedy is to hide the vendor.
_WORKAROUNDS = """\
<driconf><device driver="panvk"><engine engine_name_match="^ncnn$">
  <option name="force_vk_vendor" value="-1"/>
</engine></device></driconf>
"""


def prepare(folder: Path, family: DrmFamily, installation: Installation | None) -> dict[str, str]:
    """Fill an empty folder, and return the program's environment."""
    require("running a program", "mesa", "ziglang")
    _write_device(folder, family)
    settings = mesa_settings(folder, family) | {FOLDER_SETTING: str(folder)}

    def put_first(name: str, value: object) -> None:
        settings[name] = os.pathsep.join(filter(None, (str(value), settings.get(name))))

    # The loader skips a library of another architecture, so each process gets its own shim.
    put_first("LD_PRELOAD", _SHIM)
    put_first("LD_LIBRARY_PATH", _write_shim(folder, platform.machine()))
    if installation:
        put_first("LD_LIBRARY_PATH", _write_shim(folder, "aarch64", "-DUNDER_QEMU"))
        put_first("PATH", installation.root / "usr/bin")
        settings["QEMU_LD_PREFIX"] = str(installation.root)
        settings["GPUREPLAY_DRM_QEMU"] = str(installation.qemu)
    return settings


def mesa_settings(folder: Path, family: DrmFamily) -> dict[str, str]:
    """Our environment, with Mesa's driver as the only one. The files for that go in `folder`."""
    settings = _DEFAULTS | dict(os.environ) | _write_driver_lists(folder / "drivers", family)
    _write(folder / "drirc/workarounds.conf", _WORKAROUNDS)
    settings.setdefault("DRIRC_CONFIGDIR", str(folder / "drirc"))
    settings.pop("OCL_ICD_FILENAMES", None)
    return settings | {"RUSTICL_ENABLE": family.file.NAME}


def was_sought_natively(folder: Path) -> bool:
    """Whether a process of the host's architecture looked for a GPU driver."""
    return (folder / "sought-natively").exists()


def _write_device(folder: Path, family: DrmFamily) -> None:
    """What libdrm reads of /dev and /sys."""
    for minor, name in _NODES.items():
        entry = folder / f"sys/dev/char/226:{minor}"
        _write(folder / "dev/dri" / name, "")
        _write(entry / "uevent", f"DEVNAME=dri/{name}\n")
        tree = f"OF_FULLNAME=/soc/gpu\nOF_COMPATIBLE_0={family.compatible}\nOF_COMPATIBLE_N=1\n"
        _write(entry / "device/uevent", tree)
        (entry / "device/subsystem").symlink_to("/sys/bus/platform")
        for sibling in _NODES.values():
            (entry / "device/drm" / sibling).mkdir(parents=True)


def _write_driver_lists(folder: Path, family: DrmFamily) -> dict[str, str]:
    """Each API's loader is shown Mesa's driver alone, so that none falls back on another."""

    def manifest(name: str, **driver: str) -> str:
        return _write(folder / name, json.dumps({"file_format_version": "1.0.0", "ICD": driver}))

    _write(folder / "opencl/rusticl.icd", "libRusticlOpenCL.so.1\n")
    vulkan = manifest("vulkan.json", library_path=family.vulkan_library, api_version="1.4.0")
    return {
        "OCL_ICD_VENDORS": f"{folder}/opencl/",
        "VK_DRIVER_FILES": vulkan,
        "VK_ICD_FILENAMES": vulkan,
        "__EGL_VENDOR_LIBRARY_FILENAMES": manifest("egl.json", library_path="libEGL_mesa.so.0"),
    }


def _write_shim(folder: Path, machine: str, *flags: str) -> Path:
    source = files(__package__).joinpath("shim.c").read_text("utf-8")
    arguments = ["-target", f"{machine}-linux-gnu.2.34", "-O2", *flags]
    # The C library marks its pointers as never null, and a wrapper must check all the same.
    arguments += ["-fno-delete-null-pointer-checks", "-Wno-pointer-bool-conversion"]
    (folder := folder / f"lib-{machine}").mkdir()
    (folder / _SHIM).write_bytes(compile_preload("the DRM shim", source, arguments))
    return folder


def _write(path: Path, text: str) -> str:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, "utf-8")
    return str(path)
