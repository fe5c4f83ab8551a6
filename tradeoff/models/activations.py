"""How much a network's layers give out, which is what fills a device's memory."""

from contextlib import ExitStack

from torch import Tensor, nn


def output_sizes(network: nn.Module, image: Tensor) -> list[int]:
    """The number of values in the image [1, 3, S, S], and in each layer's output for it."""
    sizes = [image.numel()]

    def note(layer: nn.Module, inputs: object, output: object) -> None:
        if isinstance(output, Tensor):
            sizes.append(output.numel())

    with ExitStack() as hooks:
        for layer in network.modules():
            if not list(layer.children()) and not isinstance(layer, nn.Identity | nn.Dropout):
                hooks.enter_context(layer.register_forward_hook(note))
        network(image)
    return sizes
