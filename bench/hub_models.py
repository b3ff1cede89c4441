"""The models that hub.py checks."""

NETWORKS = {
    "resnet18": "timm/resnet18.a1_in1k",
    "vit": "google/vit-base-patch16-224",
    "detr": "facebook/detr-resnet-50",
    "distilgpt2": "distilbert/distilgpt2",
    "t5": "google-t5/t5-small",
    "whisper": "openai/whisper-tiny",
    "wav2vec2": "facebook/wav2vec2-base-960h",
}
"""Exported with their published weights."""

FILES = {
    "piper": ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"),
    "kokoro": ("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx"),
    "minilm_int8": ("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"),
}
"""Published as ONNX."""

TORCHVISION = {
    "convnext_tiny": "classify",
    "densenet121": "classify",
    "efficientnet_b0": "classify",
    "fasterrcnn_mobilenet_v3_large_320_fpn": "detect",
    "googlenet": "classify",
    "lraspp_mobilenet_v3_large": "segment",
    "mnasnet0_5": "classify",
    "mobilenet_v3_small": "classify",
    "regnet_y_400mf": "classify",
    "shufflenet_v2_x1_0": "classify",
    "squeezenet1_1": "classify",
    "swin_t": "classify",
}
"""Exported with random weights."""

CASES = [
    *(f"{name}.published" for name in FILES),
    *(f"{name}.{how}" for how in ("traced", "dynamo") for name in [*NETWORKS, *TORCHVISION]),
]

TOLERANCE = 1e-4
"""Of the largest value of each output."""
