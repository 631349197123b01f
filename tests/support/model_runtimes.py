"""A model's own runtime: ONNX Runtime, or LiteRT's interpreter."""


class OnnxRuntime:
    def __init__(self, path):
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.log_severity_level, options.intra_op_num_threads = 3, 1
        # Without VNNI, its quickest 8-bit products saturate.
        options.add_session_config_entry("session.x64quantprecision", "1")
        self._session = onnxruntime.InferenceSession(path, options)
        self.inputs = [each.name for each in self._session.get_inputs()]
        self.outputs = [each.name for each in self._session.get_outputs()]

    def run(self, inputs):
        return dict(zip(self.outputs, self._session.run(None, inputs), strict=True))


class Litert:
    def __init__(self, path):
        from ai_edge_litert.interpreter import Interpreter

        self._interpreter = interpreter = Interpreter(str(path), num_threads=1)
        interpreter.allocate_tensors()
        self.inputs = {each["name"]: each["index"] for each in interpreter.get_input_details()}
        self.outputs = {each["name"]: each["index"] for each in interpreter.get_output_details()}

    def run(self, inputs):
        for name, index in self.inputs.items():
            self._interpreter.set_tensor(index, inputs[name])
        self._interpreter.invoke()
        return {name: self._interpreter.get_tensor(index) for name, index in self.outputs.items()}


def runtime_for(path):
    return Litert(path) if path.suffix == ".tflite" else OnnxRuntime(path)
