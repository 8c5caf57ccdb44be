"""Checks that public packages give equal results with onnxruntime.InferenceSession replaced.

Usage: drop_in.py [CASE...]

Each case runs in two processes, which differ only in that name. The models are downloaded from
Hugging Face. Exits with status 1 unless all results are equal, bit for bit.
"""

import gc
import importlib
import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import harness
import numpy as np
import onnxruntime

SENTENCES = ["The battery is almost empty.", "A lower peak current keeps the model fast."]
VOICE_PATH = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
LANGUAGE_MODEL_DIRECTORY = harness.BUILD_DIRECTORY / "drop-in/distilgpt2"

# The results of a case, and the object that keeps its sessions open.
Results = tuple[list[Any], object]


def embed_sentences() -> Results:
    from optimum.onnxruntime import ORTModelForFeatureExtraction
    from transformers import AutoTokenizer

    name = "Xenova/all-MiniLM-L6-v2"
    model = ORTModelForFeatureExtraction.from_pretrained(
        name, subfolder="onnx", file_name="model.onnx"
    )
    tokenizer = AutoTokenizer.from_pretrained(name)
    batches = [SENTENCES, SENTENCES[:1], SENTENCES * 8]
    inputs = [tokenizer(batch, padding=True, return_tensors="pt") for batch in batches]
    return [model(**batch).last_hidden_state.numpy() for batch in inputs], model


def generate_text() -> Results:
    """The KV cache passes each run's outputs to the next. The first call exports the model."""
    from optimum.onnxruntime import ORTModelForCausalLM
    from transformers import AutoTokenizer

    name = "distilbert/distilgpt2"
    if not (LANGUAGE_MODEL_DIRECTORY / "model.onnx").exists():
        exported_model = ORTModelForCausalLM.from_pretrained(name, export=True)
        exported_model.save_pretrained(LANGUAGE_MODEL_DIRECTORY)
    model = ORTModelForCausalLM.from_pretrained(LANGUAGE_MODEL_DIRECTORY)
    result = model.generate(
        **AutoTokenizer.from_pretrained(name)(SENTENCES[0], return_tensors="pt"),
        min_new_tokens=24,
        max_new_tokens=24,
        output_logits=True,
        return_dict_in_generate=True,
    )
    return [tensor.numpy() for tensor in (result.sequences, *result.logits)], model


def synthesize_speech() -> Results:
    from huggingface_hub import hf_hub_download
    from piper_tts import PiperVoice, SynthesisConfig

    paths = [hf_hub_download("rhasspy/piper-voices", VOICE_PATH + end) for end in ("", ".json")]
    voice = PiperVoice.load(*paths)
    config = SynthesisConfig(noise_scale=0, noise_w_scale=0)  # The noise is random in each process.
    chunks = voice.synthesize(" ".join(SENTENCES), config)
    return [chunk.audio_float_array for chunk in chunks], voice


CASES = {
    "optimum-minilm": embed_sentences,
    "optimum-distilgpt2": generate_text,
    "piper": synthesize_speech,
}


def run_case(name: str, uses_decrest: bool) -> tuple[list[Any], int]:
    """Returns the results, and the number of requests that decrest served."""
    if not uses_decrest:
        return CASES[name]()[0], 0
    sys.path.insert(0, str(harness.require_path(harness.BUILD_DIRECTORY / "python")))
    decrest = importlib.import_module("decrest")
    onnxruntime.InferenceSession = decrest.InferenceSession
    results, _model = CASES[name]()
    runtimes = [item for item in gc.get_objects() if type(item) is decrest.Runtime]
    return results, sum(runtime.inspect().served for runtime in runtimes)


def run_in_new_process(name: str, uses_decrest: bool) -> tuple[list[Any], int]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        return executor.submit(run_case, name, uses_decrest).result()


def main(*names: str) -> int:
    rows = [["Case", "Requests served by decrest", "Values compared", "Result"]]
    for name in names or CASES:
        expected, _ = run_in_new_process(name, uses_decrest=False)
        actual, served_count = run_in_new_process(name, uses_decrest=True)
        is_equal = len(actual) == len(expected) and all(map(np.array_equal, actual, expected))
        verdict = "not replaced" if not served_count else "equal" if is_equal else "different"
        rows.append([name, str(served_count), str(sum(map(np.size, expected))), verdict])
    harness.print_table(rows)
    return int(any(row[-1] != "equal" for row in rows[1:]))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
