"""Neural networks: `Module`, the layers, activations, losses and initializers."""

from treadle.nn import init as init
from treadle.nn import layers as layers
from treadle.nn import losses as losses
from treadle.nn import utils as utils
from treadle.nn._functional import *  # noqa: F403
from treadle.nn.layers import *  # noqa: F403
from treadle.nn.utils import average_gradients as average_gradients
from treadle.nn.utils import value_and_grad as value_and_grad
