"""The models, where each comes from, and what `record` must be told about it."""

import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

import platformdirs
import sources
from attrs import frozen

FOLDER = Path(platformdirs.user_cache_dir("gpureplay-zoo"))
CACHE_LENGTH = 32


@frozen
class Model:
    file: str
    """Its stem names the network, and after a plus sign, a variant of it."""
    build: Callable
    options: str = ""
    converts: str = ""
    """The model that it is made from."""

    @property
    def name(self):
        return Path(self.file).stem

    def path(self):
        """Made on first use, in a folder that takes its name only once it is complete."""
        home, draft = FOLDER / self.name, FOLDER / "draft"
        if not home.exists():
            original = [MODELS[self.converts].path()] if self.converts else []
            shutil.rmtree(draft, ignore_errors=True)
            draft.mkdir(parents=True)
            self.build(draft / self.file, *original)
            draft.rename(home)
        return home / self.file


def _model(file, source, *arguments, options="", converts="", **keywords):
    def build(path, *original):
        source(path, *original, *arguments, **keywords)

    return Model(file, build, options, converts)


def _mediapipe(name):
    file = f"{name}.tflite"
    return _model(file, sources.from_wheel, "mediapipe==0.10.14", file)


def _rapidocr(name, file, shape):
    wheel = "rapidocr-onnxruntime==1.4.4"
    return _model(f"{name}.onnx", sources.from_wheel, wheel, file, options=f"--shape x={shape}")


def _minilm(variant, source, *arguments, **keywords):
    options = "--shape batch_size=1 --shape sequence_length=32"
    return _model(f"minilm{variant}.onnx", source, *arguments, options=options, **keywords)


def _vision(library, name, size=96, **keywords):
    shape = (1, 3, size, size) if isinstance(size, int) else size
    file = f"{name.partition('.')[0]}.onnx"
    return _model(file, sources.from_vision, library, name, shape, **keywords)


def _transformer(repository, inputs, kind="AutoModel", **keywords):
    file = f"{repository.partition('/')[2].partition('-uncased')[0]}.onnx"
    return _model(file, sources.from_transformers, repository, kind, inputs, **keywords)


def _keras(name, precision, size=96):
    file = f"keras_{name.lower()}+{precision}.tflite"
    return _model(file, sources.from_keras, name, size, precision)


_torchvision, _timm = partial(_vision, "torchvision"), partial(_vision, "timm")
_MINILM = "Xenova/all-MiniLM-L6-v2"
_TEXT = {"input_ids": (1, 32), "attention_mask": (1, 32)}
_PIXELS = {"pixel_values": (1, 3, 224, 224)}
_SPECTROGRAM = {"input_features": (1, 80, 3000)}
_MEDIAPIPE = """face_detection_short_range face_detection_full_range_sparse face_landmark
    iris_landmark palm_detection_lite palm_detection_full hand_landmark_lite hand_landmark_full
    hand_recrop pose_detection pose_landmark_full selfie_segmentation
    selfie_segmentation_landscape"""
_TORCHVISION = """squeezenet1_1 mobilenet_v2 shufflenet_v2_x0_5
    mnasnet0_5 efficientnet_b0 regnet_y_400mf densenet121"""

_ROWS = [
    _minilm("", sources.from_hub, _MINILM, "onnx/model.onnx"),
    _minilm("+quantised", sources.from_hub, _MINILM, "onnx/model_quantized.onnx"),
    _minilm("+fp16", sources.in_fp16, converts="minilm"),
    _timm("resnet18.a1_in1k", 224, trained=True, dynamo=True),
    _model("resnet18+qdq.onnx", sources.quantised, "QDQ", converts="resnet18"),
    _model("resnet18+qoperator.onnx", sources.quantised, "QOperator", converts="resnet18"),
    _model("resnet18+fp16.onnx", sources.in_fp16, converts="resnet18"),
    _transformer("facebook/dinov2-small", _PIXELS, dynamo=True),
    _torchvision("convnext_tiny", 224, dynamo=True),
    _model(
        "distilgpt2.onnx",
        sources.decoder_with_cache,
        "distilbert/distilgpt2",
        CACHE_LENGTH,
        options="--state past_key_values.*=present.*",
    ),
    _model(
        "silero_vad.onnx",
        sources.from_wheel,
        "silero-vad==6.3",
        "silero_vad.onnx",
        options="--shape input=1x576 --shape state=2x1x128 --constant sr=16000 "
        "--state state=stateN",
    ),
    _rapidocr("ocr_detector", "ch_PP-OCRv4_det_infer.onnx", "1x3x320x320"),
    _rapidocr("ocr_recogniser", "ch_PP-OCRv4_rec_infer.onnx", "1x3x48x320"),
    _rapidocr("ocr_direction", "ch_ppocr_mobile_v2.0_cls_infer.onnx", "1x3x48x192"),
    *map(_mediapipe, _MEDIAPIPE.split()),
    *(_keras("MobileNet", precision) for precision in ("float32", "float16", "weights", "int8")),
    _keras("MobileNetV2", "int8"),
    _keras("MobileNetV3Small", "int8"),
    _keras("EfficientNetB0", "float16"),
    *map(_torchvision, _TORCHVISION.split()),
    _torchvision("googlenet", aux_logits=False, init_weights=False),
    _torchvision("mobilenet_v3_small", 224),
    _torchvision("lraspp_mobilenet_v3_large", weights_backbone=None),
    _torchvision("mc3_18", (1, 3, 4, 32, 32)),
    *map(_timm, ("ghostnet_050", "poolformer_s12", "repvit_m0_9", "hrnet_w18_small")),
    _timm("mobilevit_xxs", 128),
    _timm("edgenext_xx_small", 128),
    _timm("levit_128s", 224),
    _timm("swin_tiny_patch4_window7_224", 224, depths=(2, 2, 2, 2)),
    _timm("mixer_s32_224", 224),
    _transformer(
        "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
        _TEXT,
        "AutoModelForSequenceClassification",
    ),
    _transformer("google-t5/t5-small", _TEXT, "T5EncoderModel"),
    _transformer("facebook/wav2vec2-base-960h", {"input_values": (1, 8000)}, "AutoModelForCTC"),
    _transformer("google/vit-base-patch16-224", _PIXELS, "AutoModelForImageClassification"),
    _transformer("openai/whisper-tiny", _SPECTROGRAM, encoder=True),
    _transformer("openai/whisper-small", _SPECTROGRAM, encoder=True),
]
MODELS = {model.name: model for model in _ROWS}
