"""Writes samples/ with NumPy, ml_dtypes, safetensors, PyTorch, gguf and onnx, and what each says it wrote.

expected.tsv has a line for each tensor (file, name, type, shape, row-major little-endian bytes in hex), or
for a file that must be refused (file, "!", part of the message).
"""

import argparse
import collections
import json
import sys
import unittest.mock
import zipfile
from pathlib import Path

import gguf
import ml_dtypes
import numpy as np
import onnx
import safetensors.torch
import torch

FOLDER = Path(__file__).parent / "samples"
RANDOM = np.random.default_rng(1)
lines = []


def expect(file, tensors):
    for name, tensor in tensors.items():
        if isinstance(tensor, torch.Tensor):
            dense = torch.empty(tensor.shape, dtype=tensor.dtype).copy_(tensor.detach())
            data = bytes(dense.untyped_storage().tolist())
            dtype = str(tensor.dtype).removeprefix("torch.")
        else:
            data = (tensor.byteswap() if tensor.dtype.byteorder == ">" else tensor).tobytes(order="C")
            dtype = tensor.dtype.name
        lines.append([file, name, dtype, "x".join(map(str, tensor.shape)), data.hex()])


def array(dtype, *shape):
    dtype = np.dtype(dtype)
    data = RANDOM.integers(0, 2 if dtype.kind == "b" else 256, (*shape, dtype.itemsize), dtype=np.uint8)
    return data.view(dtype).reshape(shape)


def tensors_of(names):
    types = {name: getattr(torch, name) for name in names.split()}
    return {
        name: torch.from_numpy(array(bool if name == "bool" else "u1", 2, 2 * dtype.itemsize)).view(dtype)
        for name, dtype in types.items()
    }


def write_numpy():
    for version in (1, 2, 3):
        values = np.asfortranarray(array(">f4", 2, 3, 4))
        with (FOLDER / f"version{version}.npy").open("wb") as file:
            np.lib.format.write_array(file, values, (version, 0))
        expect(f"version{version}.npy", {"": values})
    codes = "? i1 <i2 >i4 >i8 u1 >u2 <u4 <u8 >f2 <f4 >f8 <c8 >c8 >c16 <f16"
    arrays = {f"array {code}": array(code, 2, 3).T for code in codes.split()}
    arrays |= {"bf16": array(ml_dtypes.bfloat16, 3), "e5m2": array(ml_dtypes.float8_e5m2, 3)}
    arrays |= {"scalar": array("f8"), "empty": array("f4", 0, 3), "größe/1": array("f4", 2, 2)}
    for file, save in (("stored.npz", np.savez), ("deflated.npz", np.savez_compressed)):
        save(FOLDER / file, **arrays, words=np.array(["a", "b"]))
        expect(file, arrays)
    with unittest.mock.patch("zipfile.ZIP64_LIMIT", 0):
        np.savez_compressed(FOLDER / "zip64.npz", a=values, b=values.T)
    expect("zip64.npz", {"a": values, "b": values.T})
    np.save(FOLDER / "records.npy", np.zeros(2, "f4,i4"))
    lines.append(["records.npy", "", "[('f0','<f4'),('f1','<i4')]", "2x8", bytes(16).hex()])


def write_safetensors():
    tensors = tensors_of(
        "bfloat16 bool complex64 float16 float32 float4_e2m1fn_x2 float64 float8_e4m3fn float8_e5m2 "
        "float8_e8m0fnu int16 int32 int64 int8 uint16 uint32 uint64 uint8"
    )
    safetensors.torch.save_file(tensors, FOLDER / "types.safetensors", {"format": "pt"})
    expect("types.safetensors", tensors)


def save(file, value, tensors=None, **options):
    torch.save(value, FOLDER / file, **options)
    expect(file, value if tensors is None else tensors)


def write_torch():
    x = torch.from_numpy(array("i2", 3, 4, 5))
    save("lone.pt", x, {"": x})
    save(
        "types.pt",
        tensors_of(
            "bool uint8 int8 int16 int32 int64 uint16 uint32 uint64 float16 bfloat16 float32 float64 "
            "complex32 complex64 complex128 float8_e4m3fn float8_e5m2 float8_e4m3fnuz float8_e5m2fnuz "
            "float8_e8m0fnu float4_e2m1fn_x2"
        ),
    )
    views = {"row": x[1], "whole": x, "permuted": x.permute(2, 0, 1), "steps": x[1:, ::2, 1::3]}
    views |= {"expanded": x[0, 0].expand(3, 5), "windows": x[2, 3].unfold(0, 3, 1), "one": x[2, 3, 4]}
    views |= {"none": x[:0]}
    save("views.pth", views, pickle_protocol=4)
    with (
        zipfile.ZipFile(FOLDER / "views.pth") as stored,
        zipfile.ZipFile(FOLDER / "deflated.pt", "w", zipfile.ZIP_DEFLATED) as deflated,
    ):
        for name in stored.namelist():
            deflated.writestr(name, stored.read(name))
    expect("deflated.pt", views)

    torch.manual_seed(1)
    model = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.BatchNorm1d(2))
    save("state.bin", model.state_dict())
    tagged = torch.ones(2)
    tagged.tag = "text"
    weight = model[0].weight
    nested = {"z": [x[0], (weight, 1.5)], 7: collections.defaultdict(list, {(1, "q"): tagged}), "epoch": 3}
    nested["settings"] = [argparse.Namespace(a=1), x.shape, x.dtype, x.device, np.float32(1), b"b", 2**70]
    save("nested.pt", nested, {"z.0": x[0], "z.1.0": weight, "7.1.q": tagged})

    torch.serialization.set_crc32_options(False)
    save("no-crc.pt", {"x": x})
    torch.serialization.set_crc32_options(True)
    # PyTorch labels the bytes with the machine's order.
    sys.byteorder = "big"
    torch.save({"x": x}, FOLDER / "big-endian.pt")
    sys.byteorder = "little"
    expect("big-endian.pt", torch.load(FOLDER / "big-endian.pt"))

    refused = {
        "sparse": torch.eye(2).to_sparse(),
        "quantized": torch.quantize_per_tensor(torch.ones(2), 0.1, 0, torch.qint8),
        "meta": torch.empty(2, device="meta"),
        "conjugated": torch.ones(2, dtype=torch.complex64).conj(),
        "object": torch.nn.Linear(1, 1),
        "expand": torch.ones(1, dtype=torch.int8).expand(2**30, 2**30),
    }
    for cause, value in refused.items():
        torch.save({"x": value}, FOLDER / f"{cause}.pt")
        lines.append([f"{cause}.pt", "!", f" {cause} "])
    save("legacy.pt", x, {"": x}, _use_new_zipfile_serialization=False)


def write_older_torch():
    x = torch.from_numpy(array("f4", 3, 4))
    tensors = {"x": x, "turned": x.T[1:], **tensors_of("bool bfloat16 int64"), "p": torch.nn.Parameter(x[0])}
    values = {"loss": 0.25, "step": 2**40, "done": True, "note": "größe", "ids": [1, 2], "none": None}
    values |= {"args": argparse.Namespace(lr=0.5), "score": np.float64(0.75), "key": b"\xff\0"}
    for protocol, is_zip in ((1, True), (2, True), (5, True), (1, False), (2, False), (4, False)):
        file = f"older/{'zip' if is_zip else 'plain'}{protocol}.pt"
        save(file, tensors | values, tensors, pickle_protocol=protocol, _use_new_zipfile_serialization=is_zip)
    bits = array("u1", 2, 3, 2)
    torch.save({"b": torch.from_numpy(bits).view(torch.bits16).squeeze(2).T}, FOLDER / "older/bits.pt")
    lines.append(["older/bits.pt", "b", "bits16", "3x2x2", bits.transpose(1, 0, 2).tobytes().hex()])


def write_gguf():
    tensors = {code: array(code, 2, 3) for code in ("f4", "f2", "f8", "i1", "i2", "i4", "i8")}
    writer = gguf.GGUFWriter(FOLDER / "engines/model.gguf", "llama")
    writer.add_custom_alignment(64)
    writer.add_rope_freq_base(10000.0)
    writer.add_token_list(["a", "b"])
    for name, values in tensors.items():
        writer.add_tensor(name, values)
    expect("engines/model.gguf", tensors)
    for kind in (gguf.GGMLQuantizationType.Q8_0, gguf.GGMLQuantizationType.Q4_0):
        blocks = gguf.quantize(RANDOM.standard_normal((2, 64), dtype=np.float32), kind)
        writer.add_tensor(kind.name, blocks, raw_dtype=kind)
        shape = "x".join(map(str, blocks.shape))
        lines.append(["engines/model.gguf", kind.name, kind.name, shape, blocks.tobytes().hex()])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def write_onnx():
    values = array("f4", 2, 3)
    onnx.save_tensor(onnx.numpy_helper.from_array(values, "y"), FOLDER / "engines/output_0.pb")
    expect("engines/output_0.pb", {"y": values})
    for dtype in ("f4", "f8", "f2", "i1", "i8", "u4", "?", "c8", ml_dtypes.bfloat16):
        values = np.array([[1, 0, 3], [100, 5, -6]]).astype(dtype)
        kind = onnx.helper.np_dtype_to_tensor_dtype(values.dtype)
        file = f"engines/{values.dtype.name}.pb"
        onnx.save_tensor(onnx.helper.make_tensor("y", kind, values.shape, values.ravel()), FOLDER / file)
        expect(file, {"y": values})


def write_sharded_checkpoint():
    tensors = tensors_of("float32 int8")
    weight_map = {name: f"model-{place}-of-2.safetensors" for place, name in enumerate(tensors, 1)}
    for name, shard in weight_map.items():
        safetensors.torch.save_file({name: tensors[name]}, FOLDER / "engines" / shard)
    index = json.dumps({"metadata": {"total_size": 20}, "weight_map": weight_map})
    (FOLDER / "engines/model.safetensors.index.json").write_text(index)
    expect("engines/model.safetensors.index.json", tensors)


if __name__ == "__main__":
    for subfolder in ("older", "engines"):
        (FOLDER / subfolder).mkdir(exist_ok=True)
    write_numpy()
    write_safetensors()
    write_torch()
    write_older_torch()
    write_gguf()
    write_onnx()
    write_sharded_checkpoint()
    (FOLDER / "expected.tsv").write_text("".join("\t".join(line) + "\n" for line in lines), encoding="utf-8")
