"""Hands ONNX nodes to the analysis, with functions expanded and control flow decided."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from attrs import evolve, frozen
from onnx import helper, numpy_helper

from gpureplay.replayer.arrays import Array
from gpureplay_emulator.stack.models.analysis import Analysis, type_number
from gpureplay_emulator.stack.models.folding import SIZED_BY_VALUES
from gpureplay_emulator.stack.models.graph import Node
from gpureplay_emulator.stack.models.onnx_bodies import in_order, names_used, rename, subgraphs
from gpureplay_emulator.stack.models.operators.call import OPERATORS, NotConstantError, axis_of
from gpureplay_emulator.stack.models.problems import first_line
from gpureplay_emulator.stack.tensor import Tensor


def opsets_of(imports: Sequence[onnx.OperatorSetIdProto]) -> dict[str, int]:
    entries = sorted(imports, key=lambda entry: entry.version)
    return {"" if entry.domain == "ai.onnx" else entry.domain: entry.version for entry in entries}


@frozen
class Walker:
    analysis: Analysis
    folder: Path
    opsets: Mapping[str, int]

    def read(self, tensor: onnx.TensorProto) -> Array:
        try:
            return numpy_helper.to_array(tensor, str(self.folder))
        except Exception as error:  # onnx has no one class for missing and malformed data.
            raise ValueError(f"cannot read it: {first_line(error)}") from error

    def add_nodes(
        self, protos: Sequence[onnx.NodeProto], outputs: Sequence[str], function: str = ""
    ) -> None:
        """Those that the outputs depend on. In a `function`, a problem is its caller's."""
        order, needed = in_order(protos, outputs)
        for index in order:
            proto = protos[index]
            wanted = tuple(name if name in needed else "" for name in proto.output)
            if function:
                self._add(f"{function}/{proto.op_type}_{index}", proto, wanted)
                continue
            name = proto.name or f"{proto.op_type}_{index}"
            with self.analysis.noting(f"node '{name}' ({proto.op_type})", proto.output):
                self._add(name, proto, wanted)

    def _add(self, name: str, proto: onnx.NodeProto, outputs: tuple[str, ...]) -> None:
        analysis, domain = self.analysis, "" if proto.domain == "ai.onnx" else proto.domain
        operator, opset = (
            f"{domain}.{proto.op_type}" if domain else proto.op_type,
            self.opsets.get(domain, 1),
        )
        has_schema = onnx.defs.has(proto.op_type, opset, domain)
        schema: Any = onnx.defs.get_schema(proto.op_type, opset, domain) if has_schema else None
        attributes = {attribute.name: self._value_of(attribute) for attribute in proto.attribute}
        if has_schema and not any(subgraphs(proto)):
            self._check(proto, domain)
        elif not has_schema and onnx.defs.has(operator):
            raise ValueError(f"opset {opset} has no such operator")
        node = Node(name, operator, opset, tuple(proto.input), outputs, attributes)
        is_plain = operator in OPERATORS or operator in SIZED_BY_VALUES or not schema
        has_function = schema and (schema.has_function or schema.has_context_dependent_function)
        expands = (
            has_function and not is_plain and (domain or not analysis.folds(operator, node.inputs))
        )
        if not expands and operator not in ("If", "Loop", "Scan", "CastLike"):
            analysis.add(node)
        elif not analysis.unknown.isdisjoint(names_used(proto)):
            analysis.unknown.update(outputs)
        elif operator == "CastLike":
            to = attributes | {"to": type_number(analysis.values[node.inputs[1]].dtype)}
            analysis.add(evolve(node, operator="Cast", inputs=node.inputs[:1], attributes=to))
        elif operator == "If":
            taken = "then_branch" if self._decided(node.inputs[0]) else "else_branch"
            self._add_graph(attributes[taken], (), outputs)
        elif operator in ("Loop", "Scan"):
            self._unroll(node)
        else:
            self._expand(node, proto, schema)

    def _check(self, proto: onnx.NodeProto, domain: str) -> None:
        context = onnx.checker.C.CheckerContext()
        context.ir_version, context.opset_imports = onnx.IR_VERSION, dict(self.opsets)
        proto.domain = domain
        for attribute in proto.attribute:
            if attribute.t.data_location == onnx.TensorProto.EXTERNAL:
                attribute.t.CopyFrom(numpy_helper.from_array(self.read(attribute.t)))
        onnx.checker.check_node(proto, context)

    def _value_of(self, attribute: onnx.AttributeProto) -> Any:
        match value := helper.get_attribute_value(attribute):
            case bytes():
                return value.decode(errors="replace")
            case [bytes(), *_]:
                return [text.decode(errors="replace") for text in value]
            case onnx.TensorProto():
                return self.read(value)
        return value

    def _decided(self, name: str) -> Any:
        if isinstance(value := self.analysis.values[name], Tensor):
            raise NotConstantError(name)
        return value.item()

    def _expand(self, node: Node, proto: onnx.NodeProto, schema: Any) -> None:
        """By the body that the standard gives the operator."""
        values = [self.analysis.values.get(name) for name in node.inputs]
        types = [
            onnx.TypeProto()
            if v is None
            else helper.make_tensor_type_proto(type_number(v.dtype), v.shape)
            for v in values
        ]
        versions = schema.all_function_opset_versions
        version = max((n for n in versions if n <= node.opset), default=min(versions))
        if version in schema.function_opset_versions:
            data = schema.get_function_with_opset_version(version)
        else:
            spelled = proto.SerializeToString(), [each.SerializeToString() for each in types]
            data = schema.get_context_dependent_function_with_opset_version(version, *spelled)
        body = onnx.FunctionProto.FromString(data)
        if not body.node:
            raise ValueError(
                "the standard defines no steps for it with these inputs and attributes"
            )
        attributes = {
            n: a.default_value for n, a in schema.attributes.items() if a.default_value.name
        }
        attributes |= {attribute.name: attribute for attribute in proto.attribute}
        names = dict.fromkeys(body.input, "") | dict(zip(body.input, node.inputs, strict=False))
        inside = evolve(self, opsets={**self.opsets, **opsets_of(body.opset_import)})
        inside._inline(body.node, names, body.output, node.outputs, node.name, attributes)

    def _add_graph(
        self, graph: onnx.GraphProto, inputs: Sequence[str], outputs: Sequence[str]
    ) -> None:
        if len(graph.output) < len(outputs):
            raise ValueError("its body has too few outputs")
        names = {
            each.name: self.analysis.constant(each.name, self.read(each))
            for each in graph.initializer
        }
        names |= zip((value.name for value in graph.input), inputs, strict=True)
        self._inline(graph.node, names, [value.name for value in graph.output], outputs, "", {})

    def _inline(
        self,
        protos: Sequence[onnx.NodeProto],
        names: dict[str, str],
        results: Sequence[str],
        outputs: Sequence[str],
        function: str,
        attributes: Mapping[str, onnx.AttributeProto],
    ) -> None:
        """Add a body whose `results` are to be called `outputs`. `names` has its inputs'."""
        made = dict.fromkeys(name for proto in protos for name in proto.output if name)
        pairs = [
            (result, output) for result, output in zip(results, outputs, strict=False) if output
        ]
        names |= {result: output for result, output in pairs if result in made}
        prefix = f"{function}/" if function else ""
        names |= {name: self.analysis.fresh(prefix + name) for name in made if name not in names}
        copies = [onnx.NodeProto.FromString(proto.SerializeToString()) for proto in protos]
        for copy in copies:
            rename(copy, names, attributes)
        for result, output in pairs:
            if (source := names.get(result, result)) != output:
                copies.append(helper.make_node("Identity", [source], [output]))
        self.add_nodes(copies, [output for _, output in pairs], function)

    def _unroll(self, node: Node) -> None:
        """A Scan, or a Loop whose count and conditions are constants."""
        analysis, body, option = self.analysis, node.attributes["body"], node.attributes.get
        is_loop, scanned = node.operator == "Loop", option("num_scan_inputs", 0)
        if node.opset < 9 and not is_loop:
            raise ValueError("it is supported from opset 9")

        def made(operator: str, *inputs: str | Array, into: str = "", **attributes: Any) -> str:
            given = [n if isinstance(n, str) else analysis.constant("index", n) for n in inputs]
            into = into or analysis.fresh(f"{node.name}/{operator}")
            analysis.make(node.name, operator, given, [into], **attributes)
            return into

        state, sequences = (
            list(node.inputs[: len(node.inputs) - scanned]),
            node.inputs[len(node.inputs) - scanned :],
        )
        axes, flips = (
            option(f"scan_input_{what}", [0] * scanned) for what in ("axes", "directions")
        )
        if is_loop:
            limit = state.pop(0)
            steps = self._decided(limit) if limit else None
            state[0] = state[0] or analysis.constant("condition", np.array(True))
        else:
            shape = analysis.values[sequences[0]].shape
            steps = shape[axis_of(axes[0], len(shape))]
        analysis.reserve(len(body.node) * min(steps or 0, 1 if is_loop else steps or 0))
        rounds: list[list[str]] = []
        while (steps is None or len(rounds) < steps) and (not is_loop or self._decided(state[0])):
            analysis.reserve(len(rounds))
            step = len(rounds)
            counter = [analysis.constant("step", np.array(step, np.int64))] if is_loop else []
            slices = [
                made("Gather", name, np.array(-1 - step if flip else step), axis=axis)
                for name, axis, flip in zip(sequences, axes, flips, strict=True)
            ]
            results = [analysis.fresh(value.name) for value in body.output]
            self._add_graph(body, [*counter, *state, *slices], results)
            if not analysis.unknown.isdisjoint(results):
                return analysis.unknown.update(node.outputs)
            rounds.append(results[len(state) :])
            state = results[: len(state)]

        finals = state[is_loop:]
        for name, output in zip(finals, node.outputs, strict=False):
            made("Identity", name, into=output)
        stacks = node.outputs[len(finals) :]
        axes, flips = (
            option(f"scan_output_{what}", [0] * len(stacks)) for what in ("axes", "directions")
        )
        for n, (output, axis, flip) in enumerate(zip(stacks, axes, flips, strict=True)):
            layers = [made("Unsqueeze", each[n], np.array([axis])) for each in rounds]
            made("Concat", *layers[:: -1 if flip else 1], into=output, axis=axis)
        return None
