"""Exit status 0 means that all content was compared, and that there was some."""

import argparse
import json
import pickle
import struct
import unittest
from pathlib import Path

from harness import SAMPLES, CheckCase, archive, floats, integers, npy, safetensors, saved

X = floats(1.5)


def response(logprob=-0.25, token="cat", identifier="a"):
    content = [
        {"token": "the", "logprob": 0, "bytes": [1, 2]},
        {"token": token, "logprob": logprob, "bytes": [3]},
    ]
    return json.dumps({"id": identifier, "choices": [{"logprobs": {"content": content}}]})


class OtherContent(CheckCase):
    def test_files_that_no_reader_knows_are_bytes(self):
        for name in (
            "logits.bin",
            "log.txt",
            "notes",
            ".hidden",
            "x",
            "deep/a.json",
            "m.pb",
            "training_args.bin",
        ):
            self.differ_everywhere("", {"x.npy": X, name: b"one word"}, {"x.npy": X, name: b"two word"}, name)
        self.differ_everywhere("", {"x.npy": X, "empty": ""}, {"x.npy": X, "other": ""})
        self.differ_everywhere(".bin", b"\0\1", b"\0\2", "at line 1, byte 2")
        self.differ_everywhere(".csv", "a,b\ncat,dog\n", "a,b\ncat,rat\n")
        for flags in (["--atol", "9"], ["--slice", "0"]):
            self.diff(1, ".bin", b"\0\1", b"\0\2", *flags)
        self.check(2, "diff", self.write("x.npy", X), self.write("x.bin", b"\0"), saying="--dtype")

    def test_ignore_leaves_out_and_the_report_says_how(self):
        pair = {"x.npy": X, "run.log": "1 s"}, {"x.npy": X, "run.log": "2 s"}
        self.diff(1, "", *pair, saying="--ignore 'run.log'")
        self.diff(0, "", *pair, "--ignore", "*.log", saying="run.log: left out by --ignore")

    def test_a_broken_link_is_an_error(self):
        (self.folder / self.write("a", {"x.npy": X}) / "logits.bin").symlink_to("gone")
        self.check(2, "diff", "a", "a", saying="logits.bin")

    def test_a_dump_with_no_tensors_counts(self):
        for name, empty in (("e.npz", archive({})), ("e.safetensors", safetensors())):
            self.differ_everywhere("", {"x.npy": X, name: empty}, {"x.npy": X})
            self.diff(0, "", {"x.npy": X, name: empty}, {"x.npy": X}, "--ignore", name)
            self.diff(2, "", {name: empty}, {name: empty}, saying="nothing to compare")
        self.diff(0, "", {"x.npy": X, "e.npz": archive({})}, {"x.npy": X, "e.safetensors": safetensors()})

    def test_identical_text_in_a_folder_need_not_be_a_table(self):
        for text in ("loss,acc\n", "", "1,2\n3\n", "1,234\t5\n", "1e400\n", "1.5\n2.5\noops\n"):
            folder = {"x.npy": X, "t.csv": text}
            self.diff(0, "", folder, folder, saying="compared as bytes")
            for other in (text + " ", "1.5\n"):
                self.diff(2, "", folder, folder | {"t.csv": other}, saying="t.csv")
            self.check(0, "run", "-o", "out", "--", "cp", "-rT", self.write("dumps", folder), "out")
            self.check(2 if text not in ("loss,acc\n", "") else 0, "record", "dumps", "-o", "golden.json")
        self.check(0, "record", self.write("dumps", {"t.csv": "loss,acc\n"}), "-o", "golden.json")
        self.check(0, "verify", "golden.json", "dumps")
        self.check(1, "verify", "golden.json", self.write("dumps", {"t.csv": "loss,f1\n"}))
        self.diff(2, "", *[{"t.csv": "loss,acc\n"}] * 2, saying="nothing to compare")
        self.diff(2, "", *[{"x.npy": X, "y.npy": X[:-1]}] * 2, saying="damaged")

    def test_members_that_are_no_arrays(self):
        self.differ_everywhere(".npz", *(archive({"x.npy": X, "notes": text}) for text in "ab"))
        words = (npy("<U1", (1,), text.encode("utf-32-le")) for text in "ab")
        self.differ_everywhere(".npz", *(archive({"x.npy": X, "w.npy": array}) for array in words))
        self.differ_everywhere(".pt", saved(1, extra="a"), saved(1, extra="b"))

    def test_unknown_types_are_bits(self):
        for descr in ("<c4", "<m4", "|V4", [("a", "<f4")]):
            self.differ_everywhere(".npy", npy(descr, (1,), b"abcd"), npy(descr, (1,), b"abce"))
        self.differ_everywhere(".npy", npy("<c4", (1,), b"abcd"), npy("<m4", (1,), b"abcd"))
        self.diff(1, ".npy", npy("<c4", (), b"abcd"), npy("<c4", (), b"abce"), "--slice", "0", "--ulp", "9")
        self.differ_everywhere(".safetensors", *(safetensors("F8_E5M3FNU", x=data) for data in (b"a", b"b")))
        self.differ_everywhere(".safetensors", safetensors("F8_E5M3FNU", x=b"a"), safetensors(x=b"a"))

    def test_long_doubles_differ_only_in_their_values(self):
        def x86(exponent, padding):
            return npy(
                "<f16", (2,), struct.pack("<QH", 3 << 62, exponent) + padding * 6 + bytes(10) + padding * 6
            )

        self.diff(0, ".npy", x86(0x3FFF, b"\0"), x86(0x3FFF, b"\xaa"))
        self.diff(1, ".npy", x86(0x3FFF, b"\xaa"), x86(0x4000, b"\xaa"))
        self.diff(1, ".npy", *(npy("<f16", (1,), bytes(14) + top) for top in (b"\xff\x3f", b"\x00\x40")))

    def test_nothing_proves_nothing(self):
        empty = npy("<f4", (0, 5), b"")
        for extension, contents in (
            (".npy", empty),
            (".json", '{"a": []}'),
            (".pt", saved({})),
            (".bin", b""),
        ):
            self.diff(2, "", *[{f"x{extension}": contents}] * 2, saying="nothing to compare")
            self.diff(0 if extension == ".npy" else 2, extension, contents, contents, saying="no element")
            name = self.write(f"empty{extension}", contents)
            self.check(2, "record", name, "-o", "golden.json", saying="nothing to record")
            self.check(2, "run", "-o", f"out{extension}", "--", "cp", name, f"out{extension}")
        self.diff(2, ".txt", "\n", "\n", saying="holds no numbers")
        operands = {"a.npy": empty, "b.npy": empty, "out.npy": npy("<f4", (0, 0), b"")}
        self.check(2, "audit", self.write("gemm", operands), saying="nothing to audit")
        self.diff(1, ".npy", empty, npy("<f4", (0, 4), b""))

    def test_paths_are_literal(self):
        for name, value in (("[1]", 1), ("[2]", 2), ("1", 3), ("2", 3)):
            self.write(name, {"rank0.npy": floats(value)})
        self.check(1, "diff", "[1]", "[2]")
        self.check(1, "diff", "1", "--", "2", "[2]")
        self.check(1, "diff", "[1]/rank*", "[2]/rank*", "--join", "0")


class Values(CheckCase):
    def test_every_saved_value_counts(self):
        pairs = [(0.25, 97.5), (0.0, -0.0), (1, 2), (1, 1.0), (1, True), (2**70, 2**71), ("a", "b"), ("1", 1)]
        pairs += [
            (None, 0),
            (b"a", b"b"),
            ([1, 2], [2, 1]),
            ([[1], [2]], [1, 2]),
            (["a", "b"], ["a\nb"]),
            ([], {}),
        ]
        pairs += [({0.5: 1}, {0.7: 1}), ({"a"}, {"b"}), (1j, 2j), (Path("a"), Path("b"))]
        pairs += [(argparse.Namespace(a=1), argparse.Namespace(a=2)), ([{"a": 1}], {"a": [1]})]
        for a, b in pairs:
            self.differ_everywhere(".pt", saved({"step": 1, "v": a}), saved({"step": 1, "v": b}))
        self.diff(0, ".pt", saved({"a": 1, "b": 2.5}), saved({"b": 2.5, "a": 1}))
        self.diff(1, ".pt", saved({"a": 1}), saved({"b": 1}))
        self.assertNotEqual(list({0} | {8}), list({8} | {0}))
        self.diff(0, ".pt", saved({0} | {8}), saved({8} | {0}))

    def test_keys_that_give_one_name_differ(self):
        for a, b in (
            ({1: 0.5}, {"1": 0.5}),
            ({"a": {"b": 0.5}}, {"a.b": 0.5}),
            ({("a", "b"): 0.5}, {"a.b": 0.5}),
            ({"a": [0.5, "x"]}, {"a": {0: 0.5, 1: "x"}}),
            ([{1: 0.5}, {1: 1.5}], [{1: 0.5}, {"1": 1.5}]),
            ({key: 0 for key in range(5000)}, {str(key): 0 for key in range(5000)}),
        ):
            self.differ_everywhere(".pt", saved(a), saved(b))
        nested = self.write("nested.json", '{"a": {"b": 0.5}}')
        self.check(0, "diff", nested, self.write("nested.pt", saved({"a": {"b": 0.5}})))
        self.check(1, "diff", nested, self.write("dotted.pt", saved({"a.b": 0.5})))

    def test_keys_of_tensors_count_unless_a_format_has_only_names(self):
        # torch.save's pickle of one u8 tensor, put in place of a marker.
        tensor = (
            b"ctorch._utils\n_rebuild_tensor_v2\n((X\7\0\0\0storagectorch\nByteStorage\nX\1\0\0\0000"
            b"X\3\0\0\0cpuK\1tQK\0K\1\x85K\1\x85\x89}tR"
        )
        marker = b"G" + struct.pack(">d", 0.5)
        nested, dotted, numbered = (
            archive({"a/data.pkl": pickle.dumps(value, 2).replace(marker, tensor), "a/data/0": b"x"})
            for value in ({"h": {"0": 0.5}, "z": 0.5}, {"h.0": 0.5, "z": 0.5}, {"h": {0: 0.5}, "z": 0.5})
        )
        self.differ_everywhere(".pt", nested, dotted)
        self.differ_everywhere(".pt", nested, numbered)
        flat = self.write("flat.safetensors", safetensors(**{"h.0": b"x", "z": b"x"}))
        for contents in (nested, dotted, numbered):
            self.check(0, "diff", self.write("x.pt", contents), flat)

    def test_null_is_no_nan_in_any_type(self):
        for dtype in ("f16", "bf16", "f32", "f64", "c64"):
            for flags in ([], ["--atol", "1"]):
                self.diff(1, ".json", "[null, 1.5]", "[NaN, 1.5]", "--dtype", dtype, *flags)
                self.diff(0, ".json", "[null, 1.5]", "[null, 1.50]", "--dtype", dtype, *flags)
        binary = self.write("x.npy", floats(float("nan"), 1.5))
        self.check(1, "diff", self.write("x.json", "[null, 1.5]"), binary, "--atol", "1")

    def test_json_numbers_beyond_the_range_of_f64(self):
        for a, b in (
            ("1e400", "2e400"),
            ("-1.5E+400", "-Infinity"),
            ("1e400", "null"),
            ("9" * 400, "8" * 400),
        ):
            self.differ_everywhere(".json", f"[0.5, {a}, NaN]", f"[0.5, {b}, NaN]")

    def test_a_value_beside_tensors_counts(self):
        for name in ("plain1", "plain2"):
            whole = (SAMPLES / f"older/{name}.pt").read_bytes()
            self.differ_everywhere(
                ".pt", whole, whole.replace(struct.pack(">d", 0.25), struct.pack(">d", 97.5)), "loss"
            )

    def test_json(self):
        self.differ_everywhere(
            ".json", response(), response(logprob=-0.26), "choices[].logprobs.content[].logprob"
        )
        self.differ_everywhere(".json", response(), response(token="rat"), '| "rat"')
        self.differ_everywhere(".jsonl", f"{response()}\n{response()}\n", f"{response()}\n{response(-1.0)}\n")
        pairs = [("[null, 1]", "[NaN, 1]"), ("[Infinity]", "[-Infinity]"), ("[0]", "[-0]"), ("[true]", "[1]")]
        pairs += [
            ('["NaN"]', '["null"]'),
            ('{"a.b": 1}', '{"a": {"b": 1}}'),
            ("[[1], [2, 3]]", "[[1, 2], [3]]"),
        ]
        pairs += [
            ("[1.00000000000000000011]", "[1.00000000000000000022]"),
            ('[{"a": 1}, 2]', '[{"a": 1}, 3]'),
        ]
        pairs += [(f"[{2**bits}, 0.5]", f"[{2**bits + 1}, 0.5]") for bits in (53, 63, 70)]
        for a, b in pairs:
            self.differ_everywhere(".json", a, b)
        self.diff(0, ".json", '{"a": 1, "b": "\\u00e9"}', '\ufeff\r\n{\r\n "b": "é",\r\n "a": 1.0e0\r\n}\r\n')
        self.diff(
            0, ".json", response(), response(-0.2501, identifier="b"), "--ignore", "id", "--rtol", "0.01"
        )
        self.diff(1, "", {"m.json": "[0.2501]"}, {"m.json": "[0.2502]"}, "--dtype", "bf16")
        self.diff(2, ".json", response(), response()[:-1], saying="line 1 is not valid JSON")
        self.diff(2, ".json", '{"a": 1, "a": 2}', '{"a": 3, "a": 2}', saying="twice")
        self.check(0, "run", "--vary", "X=0.5,0.5001", "--rtol", "0.01", "--", "echo", '{"p": {X}}')
        self.check(
            0, "diff", self.write("x.json", "[1, 2]"), self.write("x.npy", integers(1, 2)), "--dtype", "i64"
        )

    def test_tolerances_are_for_floats(self):
        self.diff(1, ".npy", integers(50256), integers(50250), "--rtol", "1e-3")
        self.diff(0, ".npy", integers(50256), integers(50250), "--atol", "6")
        self.diff(1, ".npy", npy("|b1", (1,), b"\0"), npy("|b1", (1,), b"\1"), "--atol", "9", "--ulp", "9")
        self.diff(1, ".pt", saved([50256, 0.5]), saved([50250, 0.5]), "--rtol", "1e-3")
        self.diff(1, ".json", "[50256]", "[50250]", "--rtol", "1e-3")
        self.diff(1, ".json", "[50256, 0.5]", "[50250, 0.5]", "--rtol", "1e-3", "--dtype", "f32")
        self.diff(0, ".json", "[50256]", "[50250.5]", "--rtol", "1e-3")
        for a, b in (("[true]", "[false]"), ('["a"]', '["b"]'), ("[null, 1]", "[NaN, 1]")):
            self.diff(1, ".json", a, b, "--atol", "9")

    def test_gguf_metadata_counts_between_gguf_files(self):
        whole = (SAMPLES / "engines/model.gguf").read_bytes()
        self.differ_everywhere(
            ".gguf", whole, whole.replace(struct.pack("<f", 1e4), struct.pack("<f", 2e4)), "rope"
        )
        self.differ_everywhere(".gguf", whole, whole.replace(b"rope.freq", b"rope.frog"))
        head = b"GGUF" + struct.pack("<IQQQ", 3, 1, 1, 1) + b"k" + struct.pack("<IIQ", 4, 7, 1) + b"x"
        small = (head + struct.pack("<IQIQ", 1, 1, 28, 0)).ljust(96, b"\0") + struct.pack("<d", 1.5)
        self.check(0, "diff", self.write("x.gguf", small), self.write("x.npy", X), saying="metadata")


class Shards(CheckCase):
    @staticmethod
    def checkpoint(*shards):
        files = {f"model-{place}-of-{len(shards)}.safetensors": names for place, names in enumerate(shards)}
        index = {"weight_map": {name.lower(): file for file, names in files.items() for name in names}}
        contents = {
            file: safetensors(**{n.lower(): n.encode() for n in names}) for file, names in files.items()
        }
        return contents | {"model.safetensors.index.json": json.dumps(index), "config.json": "{}"}

    def test_a_checkpoint_is_the_same_however_it_is_cut(self):
        two = self.checkpoint("ab", "c")
        self.diff(0, "", two, self.checkpoint("a", "b", "c"))
        self.diff(0, "", two, {"model.safetensors": safetensors(a=b"a", b=b"b", c=b"c"), "config.json": "{}"})
        self.differ_everywhere("", two, self.checkpoint("a", "B", "c"), "model:b")
        self.diff(1, "", two, two | {"model-1-of-2.safetensors": safetensors(c=b"c", unlisted=b"d")})
        self.diff(2, "", two, two | {"model-1-of-2.safetensors": safetensors(d=b"c")}, saying='lacks "c"')
        del two["model-1-of-2.safetensors"]
        self.diff(2, "", two, two, saying="model-1-of-2")

    def test_shards_of_one_tensor_keep_their_names(self):
        self.write("rank0.safetensors", safetensors(a=b"1"))
        self.write("rank1.safetensors", safetensors(b=b"2"))
        for status, rule, whole in (
            (1, "0", safetensors(a=b"12")),
            (0, "copy", safetensors(a=b"1", b=b"2")),
            (1, "copy", safetensors(a=b"2", b=b"1")),
        ):
            self.check(status, "diff", self.write("whole.safetensors", whole), "rank*", "--join", rule)
        a, b, c = (safetensors(**{name: b"1"}) for name in "abc")
        self.differ_everywhere(
            "", {"p0.safetensors": a, "p1.safetensors": b}, {"p0.safetensors": b, "p1.safetensors": a}
        )
        first = {"m-1-of-2.safetensors": a}
        self.differ_everywhere("", first | {"m-2-of-2.safetensors": b}, first | {"m-2-of-2.safetensors": c})

    def test_some_shards_may_have_digits_beyond_f64(self):
        long, other = "1.00000000000000000011", "1.00000000000000000022"
        for extension, axis, whole, first, second in (
            ("csv", "0", "0.5,2.5\n{},3.5\n", "0.5,2.5\n", "{},3.5\n"),
            ("tsv", "1", "0.5\t2.5\t{}\t3.5\n", "0.5\t2.5\n", "{}\t3.5\n"),
            ("json", "0", '{{"x": [0.5, 2.5, {}]}}', '{"x": [0.5, 2.5]}', '{{"x": [{}]}}'),
            ("txt", "copy", "{}\n", f"{long}\n", "{}\n"),
        ):
            joined = self.write(f"whole.{extension}", whole.format(long))
            self.write(f"rank0.{extension}", first)
            for status, number in ((0, long), (1, other), (1, "1.0")):
                self.write(f"rank1.{extension}", second.format(number))
                self.check(status, "diff", joined, f"rank*.{extension}", "--join", axis)

    def test_a_rank_that_lacks_a_copy_differs(self):
        whole = self.write("whole.safetensors", safetensors(x=b"1", norm=b"2"))
        for rank in range(3):
            self.write(f"rank{rank}.safetensors", safetensors(x=b"1", norm=b"2"))
        self.check(0, "diff", whole, "rank*", "--join", "copy")
        self.write("rank1.safetensors", safetensors(x=b"1"))
        self.check(1, "diff", whole, "rank*", "--join", "copy", saying="norm (the copy in rank1.safetensors)")


class Manifests(CheckCase):
    def test_version_1_verifies_what_it_was_recorded_from(self):
        # Never change these files: repro-check 0.1.0 recorded the manifests.
        released = Path(__file__).parent / "version1"
        report = self.check(
            0, "verify", released / "golden.json", released / "dumps", saying="does not cover"
        )
        for uncovered in ("logits.bin", "state:loss", "table.json"):
            self.assertIn(uncovered, report)
        self.check(0, "verify", released / "lone.json", released / "dumps/state.pt", saying="loss")
        self.check(1, "verify", released / "lone.json", released / "dumps/padded.npy")

    def test_a_manifest_may_lie_among_its_dumps(self):
        self.write("dumps", {"x.npy": X, "result.json": "[1]"})
        for _ in range(2):
            self.check(0, "record", "dumps", "-o", "dumps/golden.json")
            self.check(0, "verify", "dumps/golden.json", "dumps")
        self.check(2, "record", "dumps", "-o", "dumps/result.json", saying="the name of a dump")


if __name__ == "__main__":
    unittest.main()
