"""Run by test_hosts.py: data-parallel training that goes on from its last checkpoint.

The arguments are a folder, and the step before which the first rank waits for the file `go` there.
"""

import sys
import time
from pathlib import Path

import treadle.core as mx
import treadle.nn as nn
import treadle.optimizers as optim
from treadle.utils import tree_flatten, tree_unflatten

STEPS = 24
folder, pause = Path(sys.argv[1]), int(sys.argv[2])
checkpoint = folder / "checkpoint.safetensors"
world = mx.distributed.init()

mx.random.seed(0)
model = nn.Sequential(nn.Linear(8, 256), nn.GELU(), nn.Linear(256, 256), nn.Linear(256, 4))
optimizer = optim.Adam(1e-3)
losses = mx.zeros(0)
if checkpoint.exists():
    saved = tree_unflatten(list(mx.load(checkpoint).items()))
    model.update(saved["model"])
    optimizer.state, losses = saved["optimizer"], saved["losses"]


def loss_of(x):
    return nn.losses.mse_loss(model(x), mx.sin(x[:, :4]))


for step in range(losses.size, STEPS):
    if step == pause and world.rank() == 0:
        (folder / "paused").touch()
        while not (folder / "go").exists():
            time.sleep(0.01)
    batch = mx.random.normal((64, 8), key=mx.random.key(step))
    loss, gradients = nn.value_and_grad(model, loss_of)(mx.split(batch, world.size())[world.rank()])
    optimizer.update(model, nn.average_gradients(gradients))
    losses = mx.concatenate([losses, mx.distributed.all_sum(loss)[None] / world.size()])
    state = {"model": model.parameters(), "optimizer": optimizer.state, "losses": losses}
    mx.eval(state)
    if world.rank() == 0:
        mx.save_safetensors(checkpoint, dict(tree_flatten(state)))
print(f"finished on {world.size()}")
