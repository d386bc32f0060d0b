"""ResNet-18 and -50 at any width, with the usual names, so that published weights load."""

from typing import Any, Literal

from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional as F

from phspd.errors import PhspdError, import_extra
from phspd.learning.blocks import conv_block, pooled, scaled

_BLOCKS = {18: (2, 2, 2, 2), 50: (3, 4, 6, 3)}


class _Block(nn.Module):
    def __init__(self, inputs: int, middle: int, outputs: int, stride: int):
        super().__init__()
        layers = [(inputs, middle, stride, 3), (middle, outputs, 1, 3)]
        if middle != outputs:
            layers = [(inputs, middle, 1, 1), (middle, middle, stride, 3), (middle, outputs, 1, 1)]
        self._layers: list[Any] = [conv_block(*layer)[:2] for layer in layers]
        for number, (conv, norm) in enumerate(self._layers, start=1):
            self.add_module(f"conv{number}", conv)
            self.add_module(f"bn{number}", norm)
        # A block that starts as its shortcut alone learns sooner.
        nn.init.zeros_(norm.weight)
        changes = stride > 1 or inputs != outputs
        self.downsample = conv_block(inputs, outputs, stride, 1)[:2] if changes else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        y = x
        for layer in self._layers[:-1]:
            y = layer(y).relu_()
        return self._layers[-1](y).add_(self.downsample(x)).relu_()


class ResNet(nn.Module):
    """`forward` gives the pooled (N, `features`) vector, and `pyramid` the maps before it."""

    def __init__(self, depth: Literal[18, 50], inputs: int, width: float = 1.0):
        super().__init__()
        self.depth, self.width, self.widths = depth, width, [scaled(64, width)]
        self.conv1 = nn.Conv2d(inputs, self.widths[0], 7, 2, padding=3, bias=False)
        self.bn1 = nn.BatchNorm2d(self.widths[0])
        self._layers = []
        for level, count in enumerate(_BLOCKS[depth]):
            middle = scaled(64 << level, width)
            outputs = middle * (4 if depth == 50 else 1)
            first = _Block(self.widths[-1], middle, outputs, 2 if level else 1)
            others = (_Block(outputs, middle, outputs, 1) for _ in range(count - 1))
            self._layers.append(nn.Sequential(first, *others))
            self.add_module(f"layer{level + 1}", self._layers[-1])
            self.widths.append(outputs)
        self.features = self.widths[-1]

    def pyramid(self, x: Tensor) -> list[Tensor]:
        """Maps at strides 2, 4, 8, 16 and 32, with `widths` channels."""
        maps = [self.bn1(self.conv1(x)).relu_()]
        x = F.max_pool2d(maps[0], 3, 2, 1)
        for layer in self._layers:
            maps.append(x := layer(x))
        return maps

    def forward(self, x: Tensor) -> Tensor:
        return pooled(self.pyramid(x)[-1])

    def load_imagenet(self) -> None:
        """Fetch timm's weights. Unless the input is RGB, its first plane takes the grey filters."""
        if self.width != 1:
            raise PhspdError("Pretrained trunks have full width. Use them with preset=paper.")
        hub, name = import_extra("huggingface_hub", "train"), f"timm/resnet{self.depth}.a1_in1k"
        try:
            state = load_file(hub.hf_hub_download(name, "model.safetensors"))
        except OSError as error:
            raise PhspdError(
                f"Cannot fetch {name} from Hugging Face ({error}). Copy its cache from a machine "
                "that can, or train with pretrained=false."
            ) from error
        del state["fc.weight"], state["fc.bias"]
        if self.conv1.in_channels != 3:
            filters = self.conv1.weight.detach().clone()
            filters[:, 0] = state["conv1.weight"].sum(1)
            state["conv1.weight"] = filters
        self.load_state_dict(state)
