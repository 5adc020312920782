"""The layers take torch's weights unchanged, and compute what torch does."""

import numpy as np
import pytest
import torch

from bridge.policies.layers import Convolution, Gru

pytestmark = pytest.mark.heavy


def arrays_of(module):
    return [parameter.detach().numpy() for parameter in module.parameters()]


@pytest.mark.parametrize(("kernel", "stride", "padding"), [((3, 2), 2, 1), ((1, 1), 3, 0), ((8, 8), 4, 2)])
def test_a_convolution(kernel, stride, padding):
    torch.manual_seed(0)
    module = torch.nn.Conv2d(3, 4, kernel, stride, padding)
    images = torch.randn(2, 3, 5, 9)
    found = Convolution(*arrays_of(module), stride, padding)(images.numpy())
    np.testing.assert_allclose(found, module(images).relu().detach(), rtol=0, atol=1e-5)


def test_a_gru():
    torch.manual_seed(0)
    module = torch.nn.GRUCell(5, 4)
    values = torch.randn(3, 5)
    state = torch.randn(3, 4)
    found = Gru(*arrays_of(module))(values.numpy(), state.numpy())
    np.testing.assert_allclose(found, module(values, state).detach(), rtol=0, atol=1e-5)
