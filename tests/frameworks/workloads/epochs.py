"""Trains a model of models.py as a real job does: with a loader, accumulation, logging, validation and checkpoints."""

import argparse
import io

import models
import torch
from torch.utils.data import DataLoader

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model", choices=models.MODELS)
parser.add_argument("--epochs", type=int, default=3)
parser.add_argument("--steps", type=int, default=8, help="of the optimizer, in each epoch")
parser.add_argument("--accumulate", type=int, default=1)
options = parser.parse_args()

model, optimizer, batch = models.MODELS[options.model]()
training = DataLoader([batch] * options.steps * options.accumulate, batch_size=None, num_workers=1, pin_memory=True)
validation = DataLoader([batch] * 3, batch_size=None)


def loss_of(inputs, labels):
    with torch.autocast("cuda", dtype=torch.bfloat16):
        return torch.nn.functional.cross_entropy(model(inputs.cuda(non_blocking=True)), labels.cuda(non_blocking=True))


for _ in range(options.epochs):
    model.train()
    for number, (inputs, labels) in enumerate(training, 1):
        loss = loss_of(inputs, labels)
        loss.backward()
        if number % options.accumulate == 0:
            optimizer.step()
            optimizer.zero_grad()
        if number % 4 == 0:
            print(loss.item())
    model.eval()
    with torch.no_grad():
        print(sum(loss_of(*each).item() for each in validation))
    torch.save({name: each.cpu() for name, each in model.state_dict().items() if each.numel() < 1e6}, io.BytesIO())
