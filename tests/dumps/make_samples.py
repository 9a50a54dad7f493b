"""Writes samples/ with NumPy, ml_dtypes, safetensors and PyTorch, and what each file holds by their account.

expected.tsv has a line for each tensor (file, name, type, shape, row-major little-endian bytes in hex), or
for a file that must be refused (file, "!", part of the message).
"""

import argparse
import collections
import sys
import unittest.mock
import zipfile
from pathlib import Path

import ml_dtypes
import numpy as np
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
    lines.append(["records.npy", "!", "records"])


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
    torch.save(x, FOLDER / "legacy.pt", _use_new_zipfile_serialization=False)
    lines.append(["legacy.pt", "!", "before 1.6"])


if __name__ == "__main__":
    write_numpy()
    write_safetensors()
    write_torch()
    (FOLDER / "expected.tsv").write_text("".join("\t".join(line) + "\n" for line in lines), encoding="utf-8")
