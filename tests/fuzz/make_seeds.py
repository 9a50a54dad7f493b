"""Fills the folder that is named with seeds for fuzz-dumps, made from the tests' samples."""

import sys
import zipfile
from pathlib import Path

# A seed's last byte chooses among these, as in dumps_fuzzer.cpp.
EXTENSIONS = ["", ".pt", ".npz", ".npy", ".safetensors", ".csv", ".txt", ".bin"]
EXTENSIONS += [".json", ".jsonl", ".gguf", ".pb", ".pth", ".index.json"]
TEXTS = [b",a,b\r\n0,1.5,\r\n1,-inf,nan\r\n", b'\xef\xbb\xbf"a";"b"\n1,5;2e3\n', b"# x\n1 (2+3j)\n4\t5\n"]
JSON = b'{"a": [{"p": -0.5, "t": "x"}, {"p": NaN, "t": null}], "b": [[1], [2.0, true]], "c": {}}\n'


def main(folder: Path) -> None:
    seeds = [(text, ".csv") for text in TEXTS] + [(JSON, ".json"), (JSON + JSON, ".jsonl")]
    seeds.append((b'{"metadata": {}, "weight_map": {"": "shard.csv"}}', ".index.json"))
    for path in sorted((Path(__file__).parent.parent / "dumps" / "samples").rglob("*.*")):
        # The fuzzer takes a .pt that is no archive for a bare pickle.
        extension = ".pth" if path.suffix == ".pt" else path.suffix
        seeds.append((path.read_bytes(), extension if extension in EXTENSIONS else ""))
        if zipfile.is_zipfile(path) and path.name != "no-crc.pt":
            with zipfile.ZipFile(path) as archive:
                for name in archive.namelist():
                    if name.endswith((".pkl", ".npy")):
                        seeds.append((archive.read(name), ".pt" if name.endswith(".pkl") else ".npz"))
    folder.mkdir(parents=True, exist_ok=True)
    for number, (data, extension) in enumerate(seeds):
        (folder / f"seed{number}").write_bytes(data + bytes([EXTENSIONS.index(extension)]))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
