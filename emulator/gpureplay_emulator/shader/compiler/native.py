"""Has LLVM compile a shader for this computer's CPU, and keeps the result in the cache."""

import hashlib
import itertools
import threading
from functools import cache

import llvmlite.binding as llvm

from gpureplay_emulator.shader import cache as disk
from gpureplay_emulator.shader.compiler.executor import CompiledShader
from gpureplay_emulator.shader.source import Shader

_LLVM_LOCK = threading.Lock()
_LIBRARIES = itertools.count()
_RUNTIME = ("move_window", "store_slowly")


def load(shader: Shader) -> CompiledShader | None:
    code = disk.read(_file_name(shader.key))
    return None if code is None else _link(code)


def build(shader: Shader) -> CompiledShader:
    from gpureplay_emulator.shader.compiler.codegen import generate

    code = compile_module(generate(shader.program))
    disk.write(_file_name(shader.key), code)
    return _link(code)


def compile_module(text: str) -> bytes:
    with _LLVM_LOCK:
        machine = _machine()
        module = llvm.parse_assembly(text, llvm.create_context())
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        module.verify()
        options = llvm.create_pipeline_tuning_options(speed_level=1)
        options.loop_unrolling = options.loop_vectorization = options.loop_interleaving = False
        passes = llvm.create_pass_builder(machine, options)
        passes.getModulePassManager().run(module, passes)
        return bytes(machine.emit_object(module))


def link_library(code: bytes) -> llvm.ResourceTracker:
    builder = llvm.JITLibraryBuilder().export_symbol("run_round")
    for name in _RUNTIME:
        builder.import_symbol(name, _runtime()[name])
    return _finish(builder, code)


@cache
def _runtime() -> llvm.ResourceTracker:
    if (code := disk.read(_file_name("runtime"))) is None:
        from gpureplay_emulator.shader.compiler.codegen import generate_runtime

        disk.write(_file_name("runtime"), code := compile_module(generate_runtime()))
    builder = llvm.JITLibraryBuilder()
    for name in _RUNTIME:
        builder.export_symbol(name)
    return _finish(builder, code)


def _finish(builder: llvm.JITLibraryBuilder, code: bytes) -> llvm.ResourceTracker:
    with _LLVM_LOCK:
        builder.add_object_img(code).add_current_process()
        return builder.link(_jit(), f"library{next(_LIBRARIES)}")


def _link(code: bytes) -> CompiledShader:
    library = link_library(code)
    return CompiledShader(library["run_round"], library)


@cache
def _host() -> tuple[str, str, str]:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return (
        llvm.get_process_triple(),
        llvm.get_host_cpu_name(),
        llvm.get_host_cpu_features().flatten(),
    )


@cache
def _machine() -> llvm.TargetMachine:
    triple, cpu, features = _host()
    target = llvm.Target.from_triple(triple)
    return target.create_target_machine(cpu, features, opt=2, reloc="pic", codemodel="small")


@cache
def _jit() -> llvm.LLJIT:
    _host()
    # JITLink keeps code and constants together, which the small code model needs.
    return llvm.create_lljit_compiler(use_jit_link=True)


@cache
def _host_key() -> str:
    return hashlib.sha256(repr((llvm.llvm_version_info, _host())).encode()).hexdigest()[:16]


def _file_name(key: str) -> str:
    return f"{key}-{_host_key()}.o"
