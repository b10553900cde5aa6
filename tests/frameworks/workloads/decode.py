"""Answers four prompts, a token at a time, with a cache that grows."""

import torch
from torch import nn


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.head = nn.Embedding(512, 64), nn.Linear(64, 512)
        self.layers = nn.ModuleList(nn.Linear(64, 64) for _ in range(6))

    def forward(self, tokens, cache):
        x = self.words(tokens)
        for number, layer in enumerate(self.layers):
            x = layer(x)
            cache[number] = torch.cat([cache[number], x]) if number in cache else x
            x = x + (x @ cache[number].T).softmax(-1) @ cache[number]
        return self.head(x[-2:]).argmax(-1)


model = Decoder().cuda()
with torch.no_grad():
    for length in 9, 17, 5, 12:
        cache = {}
        token = model(torch.zeros(length, dtype=torch.long).cuda(), cache)
        for _ in range(15):
            token = model(token, cache)
            token[0].item()
