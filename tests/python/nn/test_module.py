"""`Module`, and the transforms over its parameters."""

import copy
import gc
import weakref

import numpy as np
import pytest

import treadle.core as mx
from treadle import nn
from treadle.utils import tree_flatten, tree_map


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = mx.ones((2,))
        self.blocks = [nn.Linear(2, 2), nn.relu, nn.Sequential(nn.Linear(2, 2, bias=False))]
        self.table = {"0": mx.ones((1,)), "size": 1}
        self._cache = mx.zeros((1,))
        self.name = "model"


PATHS = ["scale", "blocks.0.weight", "blocks.0.bias", "blocks.2.layers.0.weight", "table.0"]


def paths(tree, **options):
    return [path for path, _ in tree_flatten(tree, **options)]


def values(tree):
    return tree_map(lambda x: x.tolist(), tree)


def test_attributes_move_between_the_items_and_the_instance():
    model = Model()
    assert list(model) == ["scale", "blocks", "table", "_cache"]
    model.scale, model.name = None, mx.array(1)
    assert (model.scale, "scale" in model) == (None, False)
    assert model.name is model["name"]
    del model.scale, model.name
    assert not hasattr(model, "scale")
    assert not hasattr(model, "name")


def test_an_item_that_the_class_would_hide_is_refused():
    with pytest.raises(AttributeError, match="'keys'.*would hide it"):
        Model().keys = mx.zeros((1,))


def test_a_child_shows_through_a_property_that_fails():
    class Wrapper(nn.Module):
        @property
        def blocks(self):
            return self.inner.blocks

    wrapper = Wrapper()
    wrapper.blocks = [nn.Linear(1, 1)]
    assert wrapper.blocks is wrapper["blocks"]
    assert list(wrapper.parameters()) == ["blocks"]
    with pytest.raises(AttributeError, match="'state'.*would hide it"):
        wrapper.state = [mx.zeros(1)]


def test_a_failing_property_shows_its_own_error():
    class Broken(nn.Module):
        @property
        def size(self):
            return self.absent

    with pytest.raises(AttributeError, match="absent"):
        Broken().size


def test_selections():
    model, as_leaves = Model(), {"is_leaf": nn.Module.is_module}
    assert paths(model.parameters()) == PATHS
    assert model.parameters()["blocks"][1] == {}
    assert paths(model.children(), **as_leaves) == ["blocks.0", "blocks.2"]
    assert paths(model.leaf_modules(), **as_leaves) == ["blocks.0", "blocks.2.layers.0"]
    names = [name for name, _ in model.named_modules()]
    assert names == ["", "blocks.2", "blocks.2.layers.0", "blocks.0"]


@pytest.mark.parametrize("name", ["valid_parameter_filter", "trainable_parameter_filter"])
def test_the_usual_filters_select_what_a_copy_of_them_does(name):
    model, usual = Model(), getattr(nn.Module, name)
    model.nest = [{"_a": mx.array(1), "b": [mx.array(2), "text", mx.array(3)]}, (mx.array(4),)]
    model[7] = mx.array(5)
    model.freeze(keys=["bias", "nest.0.b.2", "table"])
    expected = model.filter_and_map(lambda *arguments: usual(*arguments), id)
    assert model.filter_and_map(usual, id) == expected
    assert ("nest.0.b.2" in paths(expected)) == (name == "valid_parameter_filter")


def test_repr_shows_the_submodules():
    assert repr(Model()).splitlines() == [
        "Model(",
        "  (blocks.0): Linear(input_dims=2, output_dims=2, bias=True)",
        "  (blocks.2): Sequential(",
        "    (layers.0): Linear(input_dims=2, output_dims=2, bias=False)",
        "  )",
        ")",
    ]


def test_freezing():
    model = Model()
    trainable = lambda: paths(model.trainable_parameters())
    model.freeze(keys="bias", strict=True)
    assert trainable() == [path for path in PATHS if path != "blocks.0.bias"]
    model.freeze()
    assert trainable() == []
    model.unfreeze(recurse=False)
    assert trainable() == ["scale", "table.0"]
    model.unfreeze(keys=["bias"])
    assert trainable() == ["scale", "blocks.0.bias", "table.0"]
    assert paths(model.parameters()) == PATHS
    with pytest.raises(KeyError, match="no member 'bias'"):
        model.freeze(keys="bias", recurse=False, strict=True)


def test_running_statistics_stay_frozen_inside_a_model():
    model = nn.Sequential(nn.BatchNorm(2)).unfreeze()
    assert paths(model.trainable_parameters()) == ["layers.0.weight", "layers.0.bias"]


def test_training_mode_reaches_every_submodule():
    model = Model()
    assert {module.training for module in model.eval().modules()} == {False}
    assert {module.training for module in model.train().modules()} == {True}


def test_update_takes_a_partial_tree_with_placeholders():
    model = nn.Module()
    model.row = [mx.array(1), mx.array(2)]
    assert values(model.update({"row": [{}, mx.array(3)]}).row) == [1, 3]


@pytest.mark.parametrize(
    ("misfit", "message"),
    [
        ({"other": mx.array(0)}, "has no parameter at 'other'"),
        ({"blocks": [{}, {}, {}, {}]}, "has no parameter at 'blocks.3'"),
        ({"blocks": [{"bias": 0}]}, "int for its array at 'blocks.0.bias'"),
        ({"blocks": mx.array(0)}, "array for its list at 'blocks'"),
    ],
)
def test_a_refused_update_changes_nothing(misfit, message):
    model = Model()
    with pytest.raises(ValueError, match=message):
        model.update({"scale": mx.zeros((2,)), **misfit})
    assert model.scale.tolist() == [1, 1]


def test_update_cannot_reach_into_a_tuple_or_take_a_leaf():
    model = Model()
    model.pair = (mx.array(1), mx.array(2))
    with pytest.raises(ValueError, match="cannot change its tuple at 'pair.0'"):
        model.update({"scale": mx.zeros((2,)), "pair": [mx.array(3)]})
    assert model.scale.tolist() == [1, 1]
    with pytest.raises(ValueError, match="needs a dict of parameters, got NoneType"):
        model.update(None)


def test_update_modules():
    model, layer = Model(), nn.Tanh()
    model.update_modules(model.leaf_modules())
    assert model.update_modules({"blocks": [layer]}).blocks[0] is layer
    with pytest.raises(ValueError, match="at 'scale'"):
        model.update_modules({"scale": layer})
    assert "other" not in model.update_modules({"other": layer}, strict=False)


def test_set_dtype_spares_integers_and_private_arrays():
    model = Model()
    model.count = mx.array(1)
    model.set_dtype(mx.float16)
    dtypes = [x.dtype for x in (model.blocks[0].bias, model.count, model._cache)]
    assert dtypes == [mx.float16, mx.int32, mx.float32]


@pytest.mark.parametrize("name", ["weights.safetensors", "weights.npz"])
@pytest.mark.parametrize("strict", [True, False])
def test_weights_survive_a_file(tmp_path, name, strict):
    saved = Model().apply(lambda x: x + 1)
    saved.save_weights(tmp_path / name)
    loaded = Model().load_weights(tmp_path / name, strict)
    assert values(loaded.parameters()) == values(saved.parameters())


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ({}, "Missing 1 parameters: \nbias"),
        ({"bias": mx.zeros((2,)), "gain": mx.zeros((2,))}, "not in model: \ngain"),
        ({"bias": mx.zeros((3,))}, r"shape \(2,\) but received shape \(3,\) for parameter bias"),
        ({"bias": 0.0}, "mx.array but received .*float.* for parameter bias"),
    ],
)
def test_strict_loading_names_the_misfit(weights, message):
    layer = nn.Linear(2, 2)
    before = values(layer.parameters())
    with pytest.raises(ValueError, match=message):
        layer.load_weights([("weight", mx.zeros((2, 2))), *weights.items()])
    assert values(layer.parameters()) == before


def test_saving_needs_a_known_extension(tmp_path):
    with pytest.raises(ValueError, match="safetensors or .npz"):
        Model().save_weights(tmp_path / "weights.txt")


def test_a_deep_copy_is_independent():
    model = Model().freeze(keys="scale")
    twin = copy.deepcopy(model)
    model.unfreeze().apply(mx.zeros_like)
    assert (twin.name, twin.scale.tolist()) == ("model", [1, 1])
    assert paths(twin.trainable_parameters()) == PATHS[1:]


def test_depth_is_not_limited_by_the_call_stack():
    model = inner = nn.PReLU()
    for _ in range(1500):
        model = nn.Sequential(model)
    model.apply(lambda x: 4 * x).eval().freeze()
    assert (inner.weight.item(), inner.training) == (1, False)
    assert paths(model.trainable_parameters()) == []


@pytest.mark.parametrize("method", [nn.Module.parameters, nn.Module.modules, repr])
def test_a_module_that_contains_itself_is_refused(method):
    model = Model()
    model.blocks[0].parent = model
    with pytest.raises(ValueError, match="must not contain itself"):
        method(model)


def test_traversals_leave_no_reference_cycles():
    gc.disable()
    try:
        model = Model()
        model.update(model.parameters()).update_modules(model.leaf_modules()).freeze()
        alive = weakref.ref(model)
        del model
        assert alive() is None
    finally:
        gc.enable()


def test_value_and_grad_covers_the_trainable_parameters():
    layer = nn.Linear(2, 1).freeze(keys="bias")
    function = nn.value_and_grad(layer, lambda x, gain: gain * layer(x).sum())
    x = mx.array([[1.0, 2.0], [3.0, 4.0]])
    for _ in range(2):
        value, gradients = function(x, gain=2)
        assert value.item() == pytest.approx(2 * layer(x).sum().item())
        assert values(gradients) == {"weight": [[8, 12]]}


def test_checkpoint_changes_no_gradient_even_with_dropout_and_reuse():
    model = nn.Sequential(nn.Linear(4, 4), nn.Dropout(), nn.Tanh())
    results = []
    for function in (model, nn.utils.checkpoint(model)):
        mx.random.seed(0)
        loss = nn.value_and_grad(model, lambda x: function(function(x)).sum())
        results.append(np.array(loss(mx.ones((8, 4)))[1]["layers"][0]["weight"]))
    assert results[0].any()
    np.testing.assert_allclose(*results, atol=1e-6)


def test_one_process_averages_and_clips_its_own_gradients():
    gradients = {"w": mx.array([3.0, 4.0])}
    assert values(nn.average_gradients(gradients)) == {"w": [3, 4]}
    clipped, norm = nn.utils.clip_grad_norm_sharded(gradients, 1.0)
    assert (clipped["w"].tolist(), norm.item()) == (pytest.approx([0.6, 0.8]), 5)
