"""Training with NVTX ranges around its phases."""

import torch
from torch.cuda import nvtx
from train import make_batch, make_model, make_optimizer

model = make_model().cuda()
optimizer = make_optimizer(model)
images, labels = (tensor.cuda() for tensor in make_batch())
for _ in range(3):
    with nvtx.range("step"):
        with nvtx.range("forward"):
            loss = torch.nn.functional.cross_entropy(model(images), labels)
        with nvtx.range("backward"):
            loss.backward()
        optimizer.step()
torch.cuda.synchronize()
