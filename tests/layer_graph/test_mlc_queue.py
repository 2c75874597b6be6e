"""ML Compute's runs in the background, and from several threads."""

import threading

import numpy as np
import pytest

from mlc_support import NOW, Regression, execute, inference, strict, values
from support import run_python

pytestmark = strict

X, T, W1 = Regression.X, Regression.T, Regression.W1


def test_queued_runs_return_at_once_copy_their_data_and_keep_their_order():
    model, peer, gate, losses = Regression(), Regression(), threading.Event(), []

    def handler(result, error, seconds):
        losses.append((gate.wait(60), values(result)[0]))

    for _ in range(5):
        x = X.copy()
        assert execute(model.trainer, {"x": x}, {"t": T}, options=0, handler=handler)
        x[:] = np.nan
    gate.set()
    for _ in range(5):
        assert peer.step(handler=handler)
    assert losses[:5] == losses[5:] and all(opened for opened, _ in losses)


@pytest.mark.parametrize("options", [NOW, 0])
def test_a_handler_may_start_the_next_run(options):
    model, done = Regression(), threading.Event()

    def handler(*_):
        if model.trainer.optimizer().timeStep() < 6:
            model.step(options=options, handler=handler)
        else:
            done.set()

    assert model.step(options=options, handler=handler)
    assert done.wait(60)


def test_threads_that_share_a_graph_each_see_their_own_result():
    model, right = Regression(), []
    runner = inference(model.graph, {"x": model.x})

    def work(scale):
        expected = np.tanh(scale * X @ W1.T)
        handler = lambda *_: right.append(np.allclose(values(model.hidden), expected, atol=1e-5))
        for _ in range(50):
            execute(runner, {"x": scale * X}, handler=handler)

    threads = [threading.Thread(target=work, args=[scale]) for scale in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert right == [True] * 200


def test_exit_waits_for_queued_runs_but_not_for_daemon_threads():
    printed = run_python("""
        import threading, time
        import MLCompute as mlc
        x = mlc.MLCTensor(shape=[9], randomInitializerType=1)
        graph = mlc.MLCInferenceGraph(graphObjects=[])
        graph.nodeWithLayer_source_(mlc.MLCActivationLayer.reluLayer(), x)
        graph.compileWithOptions_device_(0, mlc.MLCDevice.cpuDevice())
        run = graph.executeWithInputsData_batchSize_options_completionHandler_
        def forever():
            while True:
                run({}, 0, mlc.MLCExecutionOptionsSynchronous, lambda *_: time.sleep(0.001))
        threading.Thread(target=forever, daemon=True).start()
        run({}, 0, 0, lambda *_: time.sleep(0.1))
        run({}, 0, 0, lambda *_: print("done"))
    """)
    assert printed == "done"
