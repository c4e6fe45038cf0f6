import copy

import torch

from hcep_core.runtime.training import AdamW


def test_it_steps_as_the_stock_optimiser_does():
    torch.manual_seed(0)
    ours = torch.nn.ModuleList([torch.nn.Linear(4, 2), torch.nn.Linear(4, 2)])
    stock = copy.deepcopy(ours)
    x = torch.randn(8, 4)
    optimiser = AdamW(ours.parameters(), (0.8, 0.9), 0.1)
    reference = torch.optim.AdamW(stock.parameters(), 0.01, (0.8, 0.9), weight_decay=0.1, fused=True)
    for layer in (0, 0, 1, 0, 1):
        for model in (ours, stock):
            model.zero_grad()
            model[layer](x).square().sum().backward()
        optimiser.step(0.01)
        reference.step()
    torch.testing.assert_close(ours.state_dict(), stock.state_dict(), rtol=0, atol=0)
