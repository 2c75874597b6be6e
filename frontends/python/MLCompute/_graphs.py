"""The three kinds of graph."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from typing import Any, ClassVar, NamedTuple, TypeVar

from MLCompute import _layers as layers
from MLCompute import _native
from MLCompute._data import MLCTensorData, NSData
from MLCompute._devices import MLCDevice
from MLCompute._layer_base import MLCLayer
from MLCompute._optimizers import MLCOptimizer
from MLCompute._runs import Handler, Run, flags_in, native_data
from MLCompute._selectors import (
    REFUSALS,
    Object,
    expect,
    expect_each,
    expect_named,
    integer,
    method,
    warn,
)
from MLCompute._tensors import MLCTensor, MLCTensorParameter

G = TypeVar("G", bound="MLCGraph")


def _natives(tensors: object, name: str) -> list[Any]:
    return [tensor._native for tensor in expect_each(tensors, MLCTensor, name)]


def _named_natives(tensors: object, name: str) -> dict[str, Any]:
    return {key: each._native for key, each in expect_named(tensors, MLCTensor, name).items()}


def _named_tensors(natives: dict[str, Any]) -> dict[str, MLCTensor]:
    return {name: MLCTensor._of(native) for name, native in natives.items()}


def _paired(data: object, tensors: object) -> list[tuple[Any, Any]]:
    known = _named_natives(tensors, "the tensors")
    given = native_data(data, "the data")
    if unknown := [name for name in given if name not in known]:
        raise ValueError(f"there is no tensor for the data {unknown[0]!r}")
    return [(known[name], each) for name, each in given.items()]


class MLCGraph(Object):
    """Nodes, each of which applies a layer to its sources. Shapes are checked as one is added."""

    _native_class: ClassVar = _native.Graph
    _native: Any
    _device: MLCDevice | None
    # The objects of its layers and tensors, which so stay the same ones.
    _layers: set[MLCLayer]
    _sources: set[MLCTensor]
    _results: set[MLCTensor]

    def __new__(cls, **keywords: object) -> Any:
        return super().__new__(cls, **keywords) if keywords else cls.graph()

    @classmethod
    def graph(cls: type[G]) -> G:
        """An empty graph."""
        return cls._of(cls._native_class())

    new = alloc = graph

    def init(self: G) -> G:
        return self

    @classmethod
    def _of(cls: type[G], native: Any) -> G:
        graph = object.__new__(cls)
        graph._native, graph._device = native, None
        graph._layers, graph._sources, graph._results = set(), set(), set()
        graph._keep_objects()
        return graph

    def _keep_objects(self) -> None:
        for layer in self.layers():
            self._layers.add(layer)
            self._sources.update(self._sources_of(layer))
            self._results.update(self._results_of(layer))

    def _add(self, layer: MLCLayer, sources: object, is_frozen: bool = False) -> list[MLCTensor]:
        tensors = expect_each(sources, MLCTensor, "the sources")
        natives = [tensor._native for tensor in tensors]
        added = self._native.add(expect(layer, MLCLayer, "the layer")._native, natives, is_frozen)
        results = [MLCTensor._of(native) for native in added]
        self._layers.add(layer)
        self._sources.update(tensors)
        self._results.update(results)
        return results

    @method("nodeWithLayer_source_", None)
    def _node_of_one(self, layer: MLCLayer, source: MLCTensor) -> MLCTensor:
        return self._add(layer, [source])[0]

    @method("nodeWithLayer_sources_[{disableUpdate_,lossLabels_}]", None)
    def _node(
        self, layer: MLCLayer, sources: object, disableUpdate: bool = False, lossLabels: Any = None
    ) -> MLCTensor:
        """Gives the node's first result."""
        tensors = expect_each(sources, MLCTensor, "the sources")
        if lossLabels:
            expect(layer, layers.MLCLossLayer, "a layer with labels")
            tensors += expect_each(lossLabels, MLCTensor, "lossLabels")
        return self._add(layer, tensors, bool(disableUpdate))[0]

    @method("splitWithSource_{splitCount_,splitSectionLengths_}dimension_", None)
    def _split(self, source: MLCTensor, **arguments: Any) -> list[MLCTensor]:
        return self._add(layers.MLCSplitLayer._make(**arguments), [source])

    @method("concatenateWithSources_dimension_", None)
    def _concatenate(self, sources: object, dimension: int) -> MLCTensor:
        return self._add(layers.MLCConcatenationLayer._make(dimension=dimension), sources)[0]

    @method("reshapeWithShape_source_", None)
    def _reshape(self, shape: object, source: MLCTensor) -> MLCTensor:
        return self._add(layers.MLCReshapeLayer._make(shape=shape), [source])[0]

    @method("transposeWithDimensions_source_", None)
    def _transpose(self, dimensions: object, source: MLCTensor) -> MLCTensor:
        return self._add(layers.MLCTransposeLayer._make(dimensions=dimensions), [source])[0]

    @method("selectWithSources_condition_", None)
    def _select(self, sources: object, condition: MLCTensor) -> MLCTensor:
        choices = expect_each(sources, MLCTensor, "the sources")
        return self._add(layers.MLCSelectionLayer._make(), [condition, *choices])[0]

    @method("gatherWithDimension_source_indices_", None)
    def _gather(self, dimension: int, source: MLCTensor, indices: MLCTensor) -> MLCTensor:
        return self._add(layers.MLCGatherLayer._make(dimension=dimension), [source, indices])[0]

    @method("scatterWithDimension_source_indices_copyFrom_reductionType_", None)
    def _scatter(self, dimension: int, reductionType: int, **sources: MLCTensor) -> MLCTensor:
        layer = layers.MLCScatterLayer._make(dimension=dimension, reductionType=reductionType)
        return self._add(layer, sources.values())[0]

    def layers(self) -> list[MLCLayer]:
        return [MLCLayer._of(native) for native in self._native.layers()]

    def device(self) -> MLCDevice | None:
        return self._device

    @method("sourceTensorsForLayer_", [])
    def _sources_of(self, layer: MLCLayer) -> list[MLCTensor]:
        natives = self._native.sources_of(expect(layer, MLCLayer, "the layer")._native)
        return [MLCTensor._of(native) for native in natives]

    @method("resultTensorsForLayer_", [])
    def _results_of(self, layer: MLCLayer) -> list[MLCTensor]:
        natives = self._native.results_of(expect(layer, MLCLayer, "the layer")._native)
        return [MLCTensor._of(native) for native in natives]

    def summarizedDOTDescription(self) -> str:
        return str(self._native.dot())

    @method("bindAndWriteData_forInputs_toDevice_[batchSize_]synchronous_", False)
    def _write(
        self,
        data: object,
        forInputs: object,
        toDevice: object,
        synchronous: bool,
        batchSize: int = 0,
    ) -> bool:
        """Copies the data now, after the runs that are queued."""
        expect(toDevice, MLCDevice, "the device")
        self._native.write(_paired(data, forInputs), integer(batchSize, "batchSize"))
        return True

    @method("writeToFile_", False)
    def _save(self, path: str | os.PathLike[str]) -> bool:
        """Beyond ML Compute: saves the nodes, names, weights and optimizer as .safetensors."""
        self._native.save(os.fsdecode(path))
        return True

    @classmethod
    def graphWithContentsOfFile_(cls: type[G], path: str | os.PathLike[str]) -> G | None:
        """Beyond ML Compute: loads what `writeToFile_` has saved. It is then to be compiled."""
        try:
            return cls._of(cls._native_class.load(os.fsdecode(path)))
        except REFUSALS as error:
            reason = str(error)
        warn(reason)
        return None


class LayerTiming(NamedTuple):
    layer: MLCLayer
    isGradient: bool
    seconds: float


class RunnableGraph(MLCGraph):
    """What inference and training graphs share."""

    @method("addInputs_[lossLabels_[lossLabelWeights_]]", False)
    def _add_inputs(
        self, inputs: object, lossLabels: object = None, lossLabelWeights: object = None
    ) -> bool:
        self._native.add_inputs(
            _named_natives(inputs, "the inputs"),
            _named_natives(lossLabels, "lossLabels"),
            _named_natives(lossLabelWeights, "lossLabelWeights"),
        )
        self._keep_objects()  # A compiled graph may have applied its loss now.
        return True

    @method("addOutputs_", False)
    def _add_outputs(self, outputs: object) -> bool:
        self._native.add_outputs(_named_natives(outputs, "the outputs"))
        return True

    def inputTensors(self) -> dict[str, MLCTensor]:
        """Beyond ML Compute, as are the next two: the named tensors, as of a loaded graph."""
        return _named_tensors(self._native.inputs())

    def lossLabelTensors(self) -> dict[str, MLCTensor]:
        return _named_tensors(self._native.labels())

    def outputTensors(self) -> dict[str, MLCTensor]:
        return _named_tensors(self._native.outputs())

    @method("compileWithOptions_device_[inputTensors_inputTensorsData_]", False)
    def _compile(
        self,
        options: int,
        device: MLCDevice,
        inputTensors: object = None,
        inputTensorsData: object = None,
    ) -> bool:
        """The input tensors that are given here keep their data, and a run need not bring any."""
        flags = flags_in(options, "MLCGraphCompilationOptions")
        expect(device, MLCDevice, "the device")
        self._native.write(_paired(inputTensorsData, inputTensors), 0)
        self._native.compile(
            device._number,
            "DisableLayerFusion" not in flags,
            "DebugLayers" in flags,
            "LinkGraphs" in flags,
            "ComputeAllGradients" in flags,
        )
        self._device = device
        self._keep_objects()
        return True

    @method("linkWithGraphs_", False)
    def _link(self, graphs: object) -> bool:
        self._native.link([each._native for each in expect_each(graphs, RunnableGraph, "graphs")])
        return True

    def deviceMemorySize(self) -> int:
        return int(self._native.device_memory_size())

    def layerTimings(self) -> list[LayerTiming]:
        """Beyond ML Compute: the events of the last run with PerLayerProfiling."""
        return [
            LayerTiming(MLCLayer._of(event.layer()), event.is_gradient(), event.seconds())
            for event in self._native.layer_timings()
        ]

    def _submit(
        self, start: Callable[[Any], None], completionHandler: Handler | None, **arguments: Any
    ) -> bool:
        for result in self._results:
            result._maker = self._native
        return Run(completionHandler).submit(start, **arguments)

    @method(
        "executeWithInputsData_[lossLabelsData_lossLabelWeightsData_][outputsData_]"
        "batchSize_options_completionHandler_",
        False,
        caught=(),
    )
    def _execute(
        self,
        inputsData: object,
        lossLabelsData: object = None,
        lossLabelWeightsData: object = None,
        **arguments: Any,
    ) -> bool:
        """The forward pass, and in training the gradients and the update."""

        def start(options: Any) -> None:
            self._native.run(
                native_data(inputsData, "inputsData"),
                native_data(lossLabelsData, "lossLabelsData"),
                native_data(lossLabelWeightsData, "lossLabelWeightsData"),
                options,
            )

        return self._submit(start, **arguments)


def _native_graphs(graphs: object) -> list[Any]:
    return [graph._native for graph in expect_each(graphs, MLCGraph, "graphObjects")]


class MLCInferenceGraph(RunnableGraph):
    """Runs the nodes of other graphs, whose weights it shares."""

    _native_class: ClassVar = _native.InferenceGraph
    _factories: ClassVar = {"graphWithGraphObjects_": {}}

    @classmethod
    def _make(cls, graphObjects: object) -> MLCInferenceGraph:
        return cls._of(_native.InferenceGraph.make(_native_graphs(graphObjects)))


class MLCTrainingGraph(RunnableGraph):
    """Trains the weights of other graphs' nodes."""

    _native_class: ClassVar = _native.TrainingGraph
    _factories: ClassVar = {"graphWithGraphObjects_lossLayer_optimizer_": {}}
    _optimizer: MLCOptimizer | None = None
    _loss: MLCLayer | None = None

    @classmethod
    def _make(cls, graphObjects: object, lossLayer: Any, optimizer: Any) -> MLCTrainingGraph:
        loss = None if lossLayer is None else expect(lossLayer, MLCLayer, "lossLayer")._native
        graph = cls._of(_native.TrainingGraph.make(_native_graphs(graphObjects), loss))
        graph._loss = lossLayer
        if optimizer is not None:
            graph._set_optimizer(optimizer)
        return graph

    def optimizer(self) -> MLCOptimizer | None:
        if self._optimizer is None and (loaded := self._native.optimizer()) is not None:
            self._optimizer = MLCOptimizer._of(loaded)
        return self._optimizer

    @method("compileOptimizer_", False)
    def _set_optimizer(self, optimizer: MLCOptimizer) -> bool:
        self._native.set_optimizer(expect(optimizer, MLCOptimizer, "the optimizer")._native)
        self._optimizer = optimizer
        return True

    @method("setTrainingTensorParameters_", False)
    def _set_parameters(self, parameters: object) -> bool:
        """Trains these sources too, beside the layers' weights."""
        given = expect_each(parameters, MLCTensorParameter, "the parameters")
        self._native.set_parameters([parameter.tensor()._native for parameter in given])
        return True

    @method("stopGradientForTensors_", False)
    def _stop_gradients(self, tensors: object) -> bool:
        self._native.stop_gradients(_natives(tensors, "the tensors"))
        return True

    @method(
        "executeForwardWithBatchSize_options_[outputsData_]completionHandler_", False, caught=()
    )
    def _forward(self, batchSize: int, **arguments: Any) -> bool:
        """Runs on the data that has been bound."""
        start = self._native.forward
        return self._submit(start, batchSize=batchSize, reuses_inputs=True, **arguments)

    @method(
        "executeGradientWithBatchSize_options_[outputsData_]completionHandler_", False, caught=()
    )
    def _backward(
        self, batchSize: int, completionHandler: Handler | None, **arguments: Any
    ) -> bool:
        return Run(completionHandler).submit(
            self._native.backward, batchSize=batchSize, **arguments
        )

    @method("executeOptimizerUpdateWithOptions_completionHandler_", False, caught=())
    def _update(self, options: int, completionHandler: Handler | None) -> bool:
        return Run(completionHandler).submit(self._native.update, options)

    def _gradients_of(self, tensors: Iterable[MLCTensor]) -> list[MLCTensor]:
        """Leaves out those that have none."""
        natives = (self._native.gradient_of(tensor._native) for tensor in tensors)
        gradients = [MLCTensor._of(native) for native in natives if native]
        for gradient in gradients:
            gradient._maker = self._native
        return gradients

    @method("gradientTensorForInput_", None)
    def _input_gradient(self, tensor: MLCTensor) -> MLCTensor:
        gradients = self._gradients_of([expect(tensor, MLCTensor, "the input")])
        if not gradients:
            raise ValueError(f"{tensor} is not floating, or ComputeAllGradients is not set")
        return gradients[0]

    @method("sourceGradientTensorsForLayer_", [])
    def _source_gradients(self, layer: MLCLayer) -> list[MLCTensor]:
        return self._gradients_of(self._sources_of(layer))

    @method("resultGradientTensorsForLayer_", [])
    def _result_gradients(self, layer: MLCLayer) -> list[MLCTensor]:
        return self._gradients_of(self._results_of(layer))

    @method("gradientDataForParameter_layer_", None)
    def _parameter_gradient(self, parameter: object, layer: MLCLayer) -> NSData | None:
        """From the last gradient pass. A frozen weight has none."""
        if isinstance(parameter, MLCTensorParameter):
            parameter = parameter.tensor()
        tensor = expect(parameter, MLCTensor, "the parameter")
        if tensor not in expect(layer, MLCLayer, "the layer")._tensors() + self._sources_of(layer):
            raise ValueError(f"{tensor} does not belong to {layer}")
        gradients = self._gradients_of([tensor])
        return gradients[0]._data() if gradients else None

    @method("allocateUserGradientForTensor_", None)
    def _user_gradient(self, result: MLCTensor) -> MLCTensor:
        """A tensor to write with `bindAndWriteData_toDevice_`. It is added to the gradient."""
        native = expect(result, MLCTensor, "the tensor")._native
        return MLCTensor._of(self._native.user_gradient_of(native))

    @method("bindOptimizerData_deviceData_withTensor_", False)
    def _bind_optimizer_data(
        self, data: Iterable[MLCTensorData], deviceData: object, withTensor: MLCTensor
    ) -> bool:
        return expect(withTensor, MLCTensor, "the tensor")._bind_optimizer_data(data, deviceData)

    @method("synchronizeUpdates", None)
    def _synchronize(self) -> None:
        """Writes trained values and optimizer state back to the writable data that they borrow."""
        self._native.synchronize()
        held = [tensor for layer in self._layers for tensor in layer._tensors()]
        for tensor in [*held, *self._sources]:
            if tensor._optimizer_data:
                tensor._synchronize_optimizer_data()
