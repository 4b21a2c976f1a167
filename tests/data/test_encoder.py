"""An encoder gives the vectors that its makers meant, or is refused."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from codesearch import ECOCSearch, InputError, load, save
from codesearch.data.preprocessing import encoder as encoder_files
from codesearch.data.preprocessing.encoder import Encoded

onnx = pytest.importorskip("onnx")
pytest.importorskip("tokenizers")
pytestmark = pytest.mark.filterwarnings("ignore::codesearch.DataWarning")

MODEL = "Xenova/all-MiniLM-L6-v2"
REFERENCE = json.loads(Path(__file__).with_name("encoder_vectors.json").read_bytes())
WORDS = ["[UNK]", "[CLS]", "cat", "dog", "pear", "plum", "my", "the", "big", "old"]
RNG = np.random.default_rng(0)
TABLE, PLACES = (RNG.normal(size=(n, 6)).astype(np.float32) for n in (len(WORDS), 12))
TEXTS = [f"{a} {b} {c}" for a in WORDS[6:] for b in WORDS[6:] for c in WORDS[2:6]]
LABELS = ["animal", "animal", "fruit", "fruit"] * 16


def vectors(source, texts):
    return Encoded.of(0, str(source))(pd.Series(texts, dtype=object))


def unit(vector):
    return vector / np.linalg.norm(vector)


def write(folder, name, content):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(json.dumps(content))


def tiny(folder, inputs="int64[n, t] input_ids", outputs="", body=None, **saving):
    """Its tokens' vectors are rows of TABLE."""
    pieces = {"type": "WordPiece", "unk_token": "[UNK]", "continuing_subword_prefix": "##"}
    pieces |= {"max_input_chars_per_word": 99, "vocab": {w: at for at, w in enumerate(WORDS)}}
    parts = dict.fromkeys(("truncation", "padding", "normalizer", "decoder", "post_processor"))
    parts |= {"pre_tokenizer": {"type": "BertPreTokenizer"}, "added_tokens": [], "version": "1.0"}
    write(folder, "tokenizer.json", parts | {"model": pieces})
    model = onnx.parser.parse_model(
        f'<ir_version: 9, opset_import: ["": 17]> g ({inputs}) => (float[n, t, 6] tokens{outputs})'
        f"{{ {body or 'tokens = Gather(table, input_ids)'} }}"
    )
    tables = {"table": TABLE, "places": PLACES}.items()
    model.graph.initializer.extend(onnx.numpy_helper.from_array(a, name) for name, a in tables)
    onnx.save(model, folder / "model.onnx", **saving)
    return folder


@pytest.mark.parametrize("pooling", ["mean", "cls", "max"])
def test_vectors_equal_those_of_sentence_transformers(pooling, tmp_path):
    try:
        fetched = encoder_files.fetched(MODEL, None)
    except InputError:
        pytest.skip("the encoder cannot be fetched here")
    source = MODEL
    if pooling != "mean":
        source = shutil.copytree(fetched, tmp_path / "copy")
        key = {"cls": "pooling_mode_cls_token", "max": "pooling_mode_max_tokens"}[pooling]
        write(source, "1_Pooling/config.json", {key: True, "pooling_mode_mean_tokens": False})
    found = vectors(source, [*REFERENCE["texts"], "refund " * 300])
    assert found[:, :16] == pytest.approx(np.array(REFERENCE[pooling]), abs=2e-4)


def test_the_networks_own_pooled_output_is_taken(tmp_path):
    body = "tokens = Gather(table, input_ids) "
    body += "sentence_embedding = ReduceMin<axes=[1], keepdims=0>(tokens)"
    tiny(tmp_path, outputs=", float[n, 6] sentence_embedding", body=body)
    found = vectors(tmp_path, ["cat dog", "my big old pear"])
    assert found[0] == pytest.approx(unit(TABLE[2:4].min(axis=0)), abs=1e-6)


def test_positions_are_counted_up_to_the_encoders_own_length(tmp_path):
    body = "a = Gather(table, input_ids) b = Gather(places, position_ids) tokens = Add(a, b)"
    tiny(tmp_path, "int32[n, t] input_ids, int32[n, t] position_ids", body=body)
    with pytest.raises(InputError, match="max_seq_length"):
        vectors(tmp_path, ["cat " * 50])
    write(tmp_path, "sentence_bert_config.json", {"max_seq_length": 12})
    found = vectors(tmp_path, ["cat " * 50, "dog \ud83d"])
    assert found[0] == pytest.approx(unit(TABLE[2] + PLACES.mean(axis=0)), abs=1e-6)
    assert found[1] == pytest.approx(unit(TABLE[3] + PLACES[0]), abs=1e-6)


def test_weights_may_lie_beside_the_network(tmp_path):
    tiny(tmp_path, save_as_external_data=True, location="model.onnx_data", size_threshold=0)
    assert vectors(tmp_path, ["plum"])[0] == pytest.approx(unit(TABLE[5]), abs=1e-6)


def test_what_cannot_be_followed_is_refused(tmp_path):
    with pytest.raises(InputError, match="needs the input 'offsets'"):
        vectors(tiny(tmp_path / "a", "int64[n, t] input_ids, int64[n] offsets"), ["cat"])
    write(tiny(tmp_path / "b"), "modules.json", [{"type": "models.Dense", "path": "2_Dense"}])
    with pytest.raises(InputError, match="lacks its step 'Dense'"):
        vectors(tmp_path / "b", ["cat"])


def test_a_moved_project_predicts(tmp_path, monkeypatch):
    model = ECOCSearch(encoder=str(tiny(tmp_path / "old/models/enc"))).fit(TEXTS, LABELS)
    save(model, tmp_path / "old/runs/first")
    stored = pickle.dumps(model)
    (tmp_path / "old").rename(tmp_path / "new")
    assert load(tmp_path / "new/runs/first").predict(["plum", "dog"]).tolist() == LABELS[2:0:-1]
    monkeypatch.chdir(tmp_path / "new")
    assert pickle.loads(stored).predict(["pear"]).tolist() == ["fruit"]


@pytest.mark.parametrize("is_remote", [False, True])
def test_a_batch_finds_its_encoder_and_its_metric_beside_its_file(is_remote, cli):
    tiny(Path("work/enc"))
    pd.DataFrame({"text": TEXTS, "label": LABELS}).to_csv("work/a.csv", index=False)
    Path("work/own.py").write_text("def major(y, answers):\n    return (y != answers).mean()\n")
    Path("work/jobs.toml").write_text(
        '[[job]]\ndata = "a.csv"\nencoder = "enc"\nmetric = "own.py:major"\n'
    )
    line = "batch work/jobs.toml --out work/out --jobs 1"
    if is_remote:
        settings = {"processes": False, "n_workers": 1, "dashboard_address": None}
        with pytest.importorskip("distributed").LocalCluster(**settings) as cluster:
            cli(f"{line} --scheduler {cluster.scheduler_address}")
    else:
        cli(line)
    (run,) = Path("work/out").glob("a-*")
    assert load(run).predict(pd.DataFrame({"text": ["my cat"]})).tolist() == ["animal"]
