import numpy as np
import pytest

from codesearch.exporting.exporter import raw_features
from codesearch.exporting.kinds import DenseExporter
from codesearch.exporting.program import Program
from codesearch.exporting.running import c_runner, onnx_runner


@pytest.fixture
def assert_agrees(gcc):
    """Runs a model as C under the sanitisers and in ONNX Runtime, against Python."""
    onnx = pytest.importorskip("onnx")

    def check(model, X):
        program, raw, losses = (
            Program.of(model),
            raw_features(model.preprocessor, X),
            model.table(X, lambda answers: answers.losses),
        )
        content = DenseExporter(program.model).content("onnx", "model")
        onnx.checker.check_model(content, full_check=True)
        assert {node.domain for node in onnx.load_from_string(content).graph.node} == {""}
        in_onnx = onnx_runner(content, model)
        with c_runner(DenseExporter(program.model).content("c", "model"), "model", gcc) as in_c:
            answers = [in_c(raw), in_onnx(raw)]
        np.testing.assert_allclose(in_onnx(raw[:1])[1], answers[1][1][:1], atol=1e-4)
        for classes, probabilities in answers:
            np.testing.assert_array_equal(classes, model.scorer.decoding.predicted(losses.T))
            expected = model.scorer.decoding.probabilities(losses.T).T
            np.testing.assert_allclose(probabilities, expected, atol=1e-3, rtol=0)

    return check
