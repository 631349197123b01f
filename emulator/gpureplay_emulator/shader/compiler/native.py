"""Has LLVM turn a program into host code, and links that code into this process."""

import hashlib
import itertools
import marshal
from collections.abc import Mapping

import llvmlite.binding as llvm

from gpureplay_emulator.disk_cache import DiskCache
from gpureplay_emulator.shader.compiler.executor import Code
from gpureplay_emulator.shader.compiler.target import find_target
from gpureplay_emulator.shader.ir import Program
from gpureplay_emulator.shader.tiers import Tier


class Compiler:
    """Keeps the runtime's functions on `disk`. Each is compiled when a shader first needs it."""

    def __init__(self, cpu: str, disk: DiskCache) -> None:
        self._target, self._disk = find_target(cpu), disk
        identity = repr((llvm.llvm_version_info, self._target))
        self._key = hashlib.sha256(identity.encode()).hexdigest()[:16]
        # JITLink keeps code and constants together, which the small code model needs.
        self._jit = llvm.create_lljit_compiler(use_jit_link=True)
        self._runtime: dict[str, llvm.ResourceTracker] = {}
        self._machines: dict[tuple[bool, bool], llvm.TargetMachine] = {}
        self._numbers = itertools.count()

    def compile(self, program: Program, tier: Tier) -> bytes:
        from gpureplay_emulator.shader.compiler.gang import GangGenerator
        from gpureplay_emulator.shader.compiler.warp import WarpGenerator

        generator = GangGenerator if tier is Tier.GANGS else WarpGenerator
        text, calls, kept_bytes = generator(program, self._target.converts_halves).module()
        blocks = program.blocks.items()
        loops = any(target <= at for at, block in blocks for target in block.successors)
        # A wide warp's accesses are calls, around which the thorough passes find nothing to gain.
        thorough = tier is Tier.GANGS or (loops and program.machine.warp == 1)
        code = self.assemble(text, thorough=thorough, draft=tier is Tier.DRAFT)
        return marshal.dumps((self._key, calls, kept_bytes, code))

    def link(self, compiled: bytes, tier: Tier) -> Code | None:
        """Load what `compile` gave. None if that was for another host, or by another LLVM."""
        key, calls, kept_bytes, code = marshal.loads(compiled)
        if key != self._key:
            return None
        imports = {name: self._runtime_function(name) for name in calls}
        export = "run_gangs" if tier is Tier.GANGS else "run_round"
        library = self.load(code, export, imports)
        return Code(library[export], kept_bytes, (library, imports))

    def assemble(
        self, text: str, *, thorough: bool = True, draft: bool = False, only: str | None = None
    ) -> bytes:
        """An object file from LLVM assembly, or `only` from one function of the runtime."""
        machine = self._machine(draft=draft, runtime=bool(only))
        module = llvm.parse_assembly(text, llvm.create_context())
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        for function in module.functions if only else ():
            if function.name != only and not function.is_declaration:
                function.linkage = "internal"
        module.verify()
        options = llvm.create_pipeline_tuning_options(speed_level=1)
        options.loop_unrolling = options.loop_vectorization = options.loop_interleaving = False
        passes = llvm.create_pass_builder(machine, options)
        manager = passes.getModulePassManager() if thorough and not draft else _few_passes(draft)
        manager.run(module, passes)
        return bytes(machine.emit_object(module))

    def load(
        self, code: bytes, export: str, imports: Mapping[str, llvm.ResourceTracker] | None = None
    ) -> llvm.ResourceTracker:
        builder = llvm.JITLibraryBuilder().export_symbol(export)
        for name, library in (imports or {}).items():
            builder.import_symbol(name, library[name])
        builder.add_object_img(code).add_current_process()
        return builder.link(self._jit, f"library{next(self._numbers)}")

    def _runtime_function(self, name: str) -> llvm.ResourceTracker:
        if name not in self._runtime:
            if (code := self._disk.read(file := f"{name}-{self._key}.o")) is None:
                from gpureplay_emulator.shader.compiler.codegen import fill

                self._disk.write(file, code := self.assemble(fill("runtime.ll"), only=name))
            self._runtime[name] = self.load(code, name)
        return self._runtime[name]

    def _machine(self, *, draft: bool, runtime: bool) -> llvm.TargetMachine:
        if (draft, runtime) not in self._machines:
            triple, cpu, features = self._target
            # LLVM ends even a function that must preserve all registers with `vzeroupper`, which
            # wipes the upper half of every vector that its caller still holds.
            features += ",-vzeroupper" if runtime and self._target.is_x86 else ""
            self._machines[draft, runtime] = llvm.Target.from_triple(triple).create_target_machine(
                cpu, features, opt=0 if draft else 2, reloc="pic", codemodel="small"
            )
        return self._machines[draft, runtime]


def _few_passes(draft: bool) -> llvm.ModulePassManager:
    """A quarter of the standard pipeline's time, and about as good for code without loops."""
    manager = llvm.create_new_module_pass_manager()
    manager.add_always_inliner_pass()
    for _ in range(0 if draft else 2):
        manager.add_sroa_pass()
        manager.add_simplify_cfg_pass()
        manager.add_instruction_combine_pass()
        manager.add_aggressive_dce_pass()
    manager.add_aggressive_dce_pass()
    return manager
