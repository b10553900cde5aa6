import torch
from torch import nn
x = torch.empty(1 << 15, 256, device='cuda')
w=torch.empty(256,256,device='cuda',requires_grad=True)
while True:
    x = (x @ w).sin()
