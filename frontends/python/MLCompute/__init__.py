"""Apple's ML Compute in PyObjC's spelling, on Treadle's layer graphs.

Each colon of a selector is an underscore, and properties are methods. A call that cannot succeed
gives None or False, and a RuntimeWarning with the reason. docs/layer-graphs.md is the manual.
"""

from typing import TYPE_CHECKING, Any

from MLCompute import _constants, _descriptors, _graphs, _layers, _optimizers, _tensors

_exported = dict(_constants.EXPORTED)
for _module in (_tensors, _descriptors, _layers, _optimizers, _graphs):
    for _name, _value in vars(_module).items():
        if _name.startswith("MLC"):
            _value.__module__ = __name__
            _exported[_name] = _value

globals().update(_exported)
__all__ = list(_exported)

if TYPE_CHECKING:

    def __getattr__(name: str) -> Any: ...
