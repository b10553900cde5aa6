"""Models to train, each with a batch and a loss. Run as a script, it trains the one that is named."""

import argparse
import itertools

import torch
import train
from torch import nn


def normalized(inputs, outputs, size, stride=1):
    return [nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs)]


class Bottleneck(nn.Module):
    def __init__(self, inputs, width, stride):
        super().__init__()
        self.body = nn.Sequential(
            *normalized(inputs, width, 1),
            nn.ReLU(inplace=True),
            *normalized(width, width, 3, stride),
            nn.ReLU(inplace=True),
            *normalized(width, 4 * width, 1),
        )
        same_shape = inputs == 4 * width and stride == 1
        self.shortcut = nn.Identity() if same_shape else nn.Sequential(*normalized(inputs, 4 * width, 1, stride))

    def forward(self, x):
        return torch.relu_(self.body(x) + self.shortcut(x))


def resnet50():
    layers, inputs = [*normalized(3, 64, 7, 2), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)], 64
    for width, blocks, stride in (64, 3, 1), (128, 4, 2), (256, 6, 2), (512, 3, 2):
        for block in range(blocks):
            layers.append(Bottleneck(inputs, width, 1 if block else stride))
            inputs = 4 * width
    model = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(inputs, 1000)).cuda()
    return model, train.make_optimizer(model), (torch.randn(2, 3, 64, 64), torch.randint(1000, (2,)))


class Block(nn.Module):
    def __init__(self, width, heads):
        super().__init__()
        self.heads = heads
        self.attend = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.project = nn.Linear(width, width)
        self.mix = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU("tanh"), nn.Linear(4 * width, width)
        )

    def forward(self, x):
        query, key, value = self.attend(x).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        attended = nn.functional.scaled_dot_product_attention(query, key, value, is_causal=True)
        x = x + self.project(attended.transpose(1, 2).flatten(2))
        return x + self.mix(x)


class Gpt2(nn.Module):
    def __init__(self, words=50257, positions=1024, width=768, heads=12, layers=12):
        super().__init__()
        self.words, self.positions = nn.Embedding(words, width), nn.Embedding(positions, width)
        self.blocks = nn.Sequential(*(Block(width, heads) for _ in range(layers)), nn.LayerNorm(width))

    def forward(self, tokens):
        x = self.words(tokens) + self.positions(torch.arange(tokens.shape[1], device=tokens.device))
        return nn.functional.linear(self.blocks(x), self.words.weight).flatten(0, 1)


def gpt2():
    with torch.device("cuda"):
        model = Gpt2()
    batch = torch.randint(50257, (2, 32)), torch.randint(50257, (64,))
    return model, torch.optim.AdamW(model.parameters()), batch


def small():
    model = train.make_model().cuda()
    return model, train.make_optimizer(model), train.make_batch()


class NewShapes:
    """A batch that has another size each time that it is taken."""

    def __init__(self):
        self.sizes = itertools.cycle(itertools.product(range(2, 10), range(8, 72), range(8, 72)))

    def __iter__(self):
        count, height, width = next(self.sizes)
        return iter((torch.empty(count, 3, height, width, device="cuda"), torch.empty(count, device="cuda").long()))


def varied():
    return (*small()[:2], NewShapes())


MODELS = {"small": small, "varied": varied, "resnet50": resnet50, "gpt2": gpt2}


def step(model, optimizer, batch):
    return train.train_step(model, optimizer, *(tensor.cuda(non_blocking=True) for tensor in batch)).item()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=MODELS)
    parser.add_argument("--steps", type=int, default=5)
    options = parser.parse_args()
    training = MODELS[options.model]()
    for _ in range(options.steps):
        step(*training)
