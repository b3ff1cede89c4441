"""Whole models: one of each family in paddle.vision.models, an encoder and a text recogniser."""

from paddle import nn
from paddle.vision import models

NAMES = [
    "alexnet",
    "densenet121",
    "googlenet",
    "inception_v3",
    "LeNet",
    "mobilenet_v1",
    "mobilenet_v2",
    "mobilenet_v3_large",
    "resnet18",
    "resnet50",
    "resnext50_32x4d",
    "wide_resnet50_2",
    "shufflenet_v2_swish",
    "squeezenet1_1",
    "vgg11",
    "encoder",
    "crnn",
]


class Encoder(nn.Layer):
    def __init__(self):
        super().__init__()
        self.words = nn.Embedding(4, 64)
        self.layers = nn.TransformerEncoder(nn.TransformerEncoderLayer(64, 4, 128, 0.1, "gelu"), 2)

    def forward(self, tokens):
        return self.layers(self.words(tokens), (tokens != 0).unsqueeze([1, 2]))


class Recogniser(nn.Layer):
    """A CRNN."""

    def __init__(self):
        super().__init__()
        self.features = nn.Sequential(
            *(nn.Conv2D(1, 8, 3, padding=1), nn.BatchNorm2D(8), nn.ReLU(), nn.MaxPool2D(2)),
            *(nn.Conv2D(8, 16, 3, padding=1), nn.Hardswish(), nn.MaxPool2D((16, 2))),
        )
        self.context = nn.LSTM(16, 24, 2, "bidirect")
        self.letters = nn.Linear(48, 37)

    def forward(self, image):
        columns = self.features(image).squeeze(2).transpose([0, 2, 1])
        return nn.functional.softmax(self.letters(self.context(columns)[0]))


OWN = {"encoder": (Encoder, ["int64 n,w"]), "crnn": (Recogniser, ["n,1,32,W"])}
# Paddle can save these only for images of one size, so only their batches differ.
SIDES = {
    "alexnet": "3,224,224",
    "googlenet": "3,224,224",
    "LeNet": "1,28,28",
    "shufflenet_v2_swish": "3,96,96",
}
CASES = {
    name: OWN.get(name) or (getattr(models, name), [f"n,{SIDES.get(name, '3,H,W')}"])
    for name in NAMES
}
