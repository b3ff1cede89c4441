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

SEAMS = {
    # One element in 40,000 that rounds the other way grows to 5e-2 through the layers.
    "minilm_int8": ["DynamicQuantizeLinear"],
    # An untrained network amplifies the rounding of the resized image, which reorders its boxes.
    "fasterrcnn_mobilenet_v3_large_320_fpn": ["/network/transform/Resize_output_0"],
    # A phase of many thousand radians, and a spectrum whose angle is taken where it is nearly 0.
    # ONNX Runtime differs from itself by half of the waveform's peak if its optimisations are off.
    "kokoro": [
        "/decoder/decoder/generator/m_source/l_sin_gen/Transpose_3_output_0",
        "/decoder/decoder/generator/STFT_output_0",
    ],
}
"""Tensors after which rounding errors grow large. Each is compared, and then replaced by ONNX
Runtime's. An op type stands for the first operand of each such node."""

TOLERANCE = 1e-4
"""Of each output's largest value."""

LOOSER = {
    "piper": 3e-4,  # ONNX Runtime differs from itself by 6e-5 if its optimisations are off.
}
